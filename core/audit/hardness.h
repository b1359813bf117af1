#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

// Scores how hard each sample stayed, in linear time. The manual's page on the audit has the method.

namespace trainyard {

/// In nats. Added to every loss, so that 0.01 against 0.001 does not count as ten times as hard.
inline constexpr double kTokenLossFloor = 1;
/// The same for a pair's or a rated reply's loss, which starts below 1.
inline constexpr double kPreferenceLossFloor = 0.1;

struct SampleLoss {
  std::int64_t sample = 0;
  std::int64_t tokens = 0;
  double loss = 0;  ///< Summed over the supervised tokens: a mean would hide one wrong label in a long reply.
};

/// Returns each sample's loss as a multiple of the typical loss at that point of training and for that length, averaged
/// over `visits`, which are in training order, and `last`, which one checkpoint gave. Empty for a sample in neither.
std::vector<std::optional<double>> hardness(std::int64_t samples, std::span<const SampleLoss> visits,
                                            std::span<const SampleLoss> last, double floor = kTokenLossFloor);

/// The score above which a row stands out from the rest.
double suspect_threshold(std::span<const std::optional<double>> scores);

}  // namespace trainyard
