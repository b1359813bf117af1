#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace trainyard {

/// The progress of a long task. `total` is 0 while it is unknown.
struct Progress {
  std::string task;  ///< "Downloading model.safetensors"
  std::int64_t done = 0;
  std::int64_t total = 0;
  bool counts_bytes = false;
};

/// Receives progress reports, often, on the thread that started the task. May be empty.
using ProgressSink = std::function<void(const Progress&)>;

}  // namespace trainyard
