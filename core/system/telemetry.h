#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

/// A reading of one GPU, or of the CPU and host memory. Values that the system does not report are empty.
struct TelemetryReading {
  std::string name;
  std::int64_t used_bytes = 0;
  std::int64_t total_bytes = 0;
  std::optional<double> busy;  ///< Utilization, from 0 to 1.
  std::optional<double> celsius;
  std::optional<double> watts;
};

/// Reads live utilization, memory, temperature and power from NVML and /proc.
class Telemetry {
 public:
  /// In CUDA's order, as in a recipe, which may differ from nvidia-smi's. Empty without an NVIDIA driver.
  static std::vector<TelemetryReading> gpus();

  /// `busy` is averaged over the time since the previous call.
  TelemetryReading host();

 private:
  std::int64_t busy_ticks_ = 0;
  std::int64_t all_ticks_ = 0;
};

/// Returns the host memory that programs can still take without swapping, or 0 if the system does not say.
std::int64_t available_memory_bytes();

}  // namespace trainyard
