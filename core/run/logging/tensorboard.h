#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace trainyard {

/// Mirrors every number in metrics.jsonl, and the answers in events.jsonl, into one event file in RUN/tensorboard. The
/// file is rebuilt at each start and whenever the run goes back to an earlier step, so no curve doubles back.
class TensorBoardMirror {
 public:
  explicit TensorBoardMirror(std::filesystem::path run);
  TensorBoardMirror(const TensorBoardMirror&) = delete;
  TensorBoardMirror& operator=(const TensorBoardMirror&) = delete;
  ~TensorBoardMirror();

  /// Appends the new lines. Never throws: it returns the message of the first failure, and retries a minute later or
  /// when `is_last`.
  std::optional<std::string> update(bool is_last = false);

 private:
  class EventFile;

  std::filesystem::path run_;
  std::unique_ptr<EventFile> current_;
  std::optional<std::chrono::steady_clock::time_point> retry_at_;
};

}  // namespace trainyard
