#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/json.h"

namespace trainyard {

/// What a rank is doing. The phases before kValidation are the parts of a training step.
enum class Phase : std::uint8_t {
  kData,
  kGeneration,  ///< Sampling and scoring completions.
  kForward,
  kLoss,
  kBackward,
  kWaiting,
  kOptimizer,
  kValidation,
  kSaving,
  kIdle
};

/// Where a rank's time has gone since it loaded the model. Pauses are left out.
struct TimeUse {
  std::array<double, static_cast<std::size_t>(Phase::kIdle)> seconds{};  ///< By phase.
  double flop_count = 0;  ///< The FLOPs of the steps' matmuls, attention and convolutions.
  double peak_flops = 0;  ///< The device's FLOP/s, measured on one large matmul.

  [[nodiscard]] double total_seconds() const;
  /// Model FLOPs utilization: the steps' FLOP/s as a fraction of `peak_flops`.
  [[nodiscard]] double mfu() const;
};

/// "data", "forward", ...
std::string to_string(Phase phase);

Json to_json(const TimeUse& use);
/// Missing fields are zero.
TimeUse time_use_from(const Json& json);

/// "backward 55%, forward 30%, ...", the largest first, without those that round to nothing.
std::string describe_phases(const TimeUse& use);
/// "72% MFU (of 140 GFLOP/s)"
std::string describe_mfu(const TimeUse& use);

}  // namespace trainyard
