#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

/// How a GPU, or the CPU with the host's memory, is doing. What the machine does not tell is empty.
struct Vitals {
  std::string name;
  std::int64_t used_bytes = 0;
  std::int64_t total_bytes = 0;
  std::optional<double> busy;  ///< A fraction.
  std::optional<double> celsius;
  std::optional<double> watts;
};

class Telemetry {
 public:
  /// Numbered as in a recipe, which may not be the order of nvidia-smi. None without an NVIDIA driver.
  static std::vector<Vitals> gpus();

  /// `busy` is since the last call.
  Vitals host();

 private:
  std::int64_t busy_ticks_ = 0;
  std::int64_t all_ticks_ = 0;
};

}  // namespace trainyard
