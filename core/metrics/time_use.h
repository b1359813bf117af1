#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/json.h"

namespace trainyard {

/// Those of a step come first.
enum class Phase : std::uint8_t {
  kData,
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
  double operations = 0;   ///< Multiplications and additions in the steps' products, attention and convolutions.
  double matrix_rate = 0;  ///< Those that the device does in a second, in one large product.

  [[nodiscard]] double total_seconds() const;
  /// The steps' operations a second, over the matrix rate.
  [[nodiscard]] double matrix_share() const;
};

/// "data", "forward", ...
std::string to_string(Phase phase);

Json to_json(const TimeUse& use);
/// What is missing is zero.
TimeUse time_use_from(const Json& json);

/// "backward 55%, forward 30%, ...", the largest first, without those that round to nothing.
std::string describe_phases(const TimeUse& use);
/// "72% of the device's 140 GFLOP/s"
std::string describe_matrix_share(const TimeUse& use);

}  // namespace trainyard
