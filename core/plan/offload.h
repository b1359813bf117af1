#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plan/plan.h"

// CPU offload. A chunk's shard (weights, master weights, gradient and optimizer state) is stored and updated either on
// the compute device or on the host. Full weights and full gradients are always on the compute device.

namespace trainyard {

enum class Tier : std::uint8_t { kDevice, kHost };

/// Where each chunk of a stage is stored.
struct OffloadPlan {
  std::size_t stage = 0;
  std::vector<Tier> shard_devices;     ///< Indexed by chunk.
  std::optional<std::int64_t> budget;  ///< The max bytes of chunks on the device, if limited.
  std::int64_t cache_bytes = 0;        ///< Gathered weights are cached for their next use up to this size.
};

inline bool has_budget(Placement placement) { return placement == Placement::kAuto || placement == Placement::kConst; }

/// Whether a rank keeps only its shard of the chunk's weights, master weights and optimizer state.
inline bool is_sharded(const Plan& plan, const ChunkSpec& chunk) {
  return chunk.trained ? plan.sharding.optimizer : plan.sharding.weights;
}

/// Whether a chunk's full weights exist only between a gather and a release.
inline bool is_gathered(const Plan& plan, Tier shard_device) {
  return plan.sharding.weights && (plan.sharding.ranks > 1 || shard_device == Tier::kHost);
}

/// Under placement auto and const, spends `budget` first on caching gathered weights, which saves a transfer per use,
/// and then on keeping shards on the device. A budget below min_budget() is raised to it. Other placements ignore
/// `budget`.
OffloadPlan make_offload_plan(const Plan& plan, std::size_t stage, std::int64_t budget);

/// Returns the device memory that a stage's chunks need when everything possible is offloaded.
std::int64_t min_budget(const Plan& plan, std::size_t stage);

/// Returns the memory that persists between steps.
MemoryEstimate resident_bytes(const Plan& plan, const OffloadPlan& offload_plan);

}  // namespace trainyard
