#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plan/plan.h"

// Where a rank's chunks live. Each has a home, which holds its shard, master, gradient and moments, and where it is
// updated. Whole weights and whole gradients are always on the device, for good or for as long as they are needed.

namespace trainyard {

enum class Tier : std::uint8_t { kDevice, kHost };

struct Residence {
  std::size_t stage = 0;
  std::vector<Tier> homes;             ///< By chunk.
  std::optional<std::int64_t> budget;  ///< The most bytes of chunks on the device, where there is a limit.
  std::int64_t cache_bytes = 0;        ///< Gathered weights stay for their next use while they take no more than this.
};

inline bool has_budget(Placement placement) { return placement == Placement::kAuto || placement == Placement::kConst; }

/// Whether the rank keeps only its shard of the chunk's weights, masters and moments.
inline bool is_sharded(const Plan& plan, const ChunkSpec& chunk) {
  return chunk.trained ? plan.sharding.optimizer : plan.sharding.weights;
}

/// Whether a chunk's whole weights exist only between a gather and a release.
inline bool is_gathered(const Plan& plan, Tier home) {
  return plan.sharding.weights && (plan.sharding.ranks > 1 || home == Tier::kHost);
}

/// Under placement auto and const, spends `budget` first on keeping weights gathered, which saves a transfer at each
/// use, and then on homes on the device. Less than least_budget() counts as that. Other placements ignore it.
Residence choose_residence(const Plan& plan, std::size_t stage, std::int64_t budget);

std::int64_t least_budget(const Plan& plan, std::size_t stage);

/// The parts that are held from step to step.
MemoryEstimate resident_bytes(const Plan& plan, const Residence& residence);

}  // namespace trainyard
