#include "plan/offload.h"

#include <algorithm>

#include "plan/actions.h"

namespace trainyard {
namespace {

/// Mirrors Chunks::allocate_state().
void add_chunk(MemoryEstimate& bytes, const Plan& plan, const ChunkSpec& chunk, Tier shard_device) {
  const std::int64_t parts = is_sharded(plan, chunk) ? plan.sharding.ranks : 1;
  const bool on_host = shard_device == Tier::kHost;
  const bool gathered = is_gathered(plan, shard_device);
  if (!gathered) bytes.weights += chunk.weight_bytes();
  if (gathered || on_host) (on_host ? bytes.host : bytes.weights) += chunk.weight_bytes() / parts;
  if (!chunk.trained) return;

  const std::int64_t owned = chunk.gradient_bytes() / parts;
  if (!plan.sharding.gradients) bytes.gradients += chunk.gradient_bytes();
  if (plan.sharding.gradients || on_host) (on_host ? bytes.host : bytes.gradients) += owned;
  const std::int64_t masters = chunk.precision == Precision::kFp32 ? 0 : 1;
  const std::int64_t moment = chunk.elements / parts * element_bytes(plan.moment_precision);
  (on_host ? bytes.host : bytes.optimizer) += masters * owned + plan.moments * moment;
}

/// Returns the chunk's device memory while its weights are gathered.
std::int64_t bytes_in_use(const Plan& plan, const ChunkSpec& chunk, Tier shard_device) {
  MemoryEstimate bytes;
  add_chunk(bytes, plan, chunk, shard_device);
  return bytes.states() + (is_gathered(plan, shard_device) ? chunk.weight_bytes() : 0);
}

/// Frozen chunks can only be offloaded under ZeRO 3.
OffloadPlan all_on_host(const Plan& plan, std::size_t stage) {
  OffloadPlan offload_plan{.stage = stage};
  for (const ChunkSpec& chunk : plan.chunks) {
    offload_plan.shard_devices.push_back(chunk.trained || plan.sharding.weights ? Tier::kHost : Tier::kDevice);
  }
  return offload_plan;
}

/// Returns the peak temporary memory of any action list, without caching.
InFlight max_in_flight(const Plan& plan, const OffloadPlan& offload_plan) {
  InFlight peak;
  for (const Actions& actions : {training_actions(plan, offload_plan, 2), inference_actions(plan, offload_plan, 2)}) {
    InFlight now;
    for (const Action& action : actions) {
      now.update(action, plan);
      peak = {std::max(peak.weights, now.weights), std::max(peak.gradients, now.gradients)};
    }
  }
  return peak;
}

}  // namespace

OffloadPlan make_offload_plan(const Plan& plan, std::size_t stage, std::int64_t budget) {
  if (plan.placement == Placement::kDevice) return {stage, std::vector(plan.chunks.size(), Tier::kDevice)};
  OffloadPlan offload_plan = all_on_host(plan, stage);
  if (!has_budget(plan.placement)) return offload_plan;

  offload_plan.budget = std::max(budget, min_budget(plan, stage));
  const Stage blocks = plan.stages[stage];
  const std::int64_t available = *offload_plan.budget - max_in_flight(plan, offload_plan).gradients;
  std::int64_t spare = available;
  for (std::size_t i = 0; i < plan.chunks.size(); ++i) {
    if (plan.chunks[i].is_on(blocks)) spare -= bytes_in_use(plan, plan.chunks[i], offload_plan.shard_devices[i]);
  }
  for (std::size_t i = 0; i < plan.chunks.size() && spare >= 0; ++i) {
    const ChunkSpec& chunk = plan.chunks[i];
    // A GPU and the host round differently, so a tied weight's two copies must be updated on the same tier.
    if (!chunk.is_on(blocks) || chunk.is_shared_by(blocks)) continue;
    const std::int64_t cost =
        bytes_in_use(plan, chunk, Tier::kDevice) - bytes_in_use(plan, chunk, offload_plan.shard_devices[i]);
    if (cost > spare) continue;
    spare -= cost;
    offload_plan.shard_devices[i] = Tier::kDevice;
  }
  offload_plan.cache_bytes = available - resident_bytes(plan, offload_plan).states();
  return offload_plan;
}

std::int64_t min_budget(const Plan& plan, std::size_t stage) {
  const OffloadPlan offload_plan = all_on_host(plan, stage);
  return resident_bytes(plan, offload_plan).states() + max_in_flight(plan, offload_plan).total();
}

MemoryEstimate resident_bytes(const Plan& plan, const OffloadPlan& offload_plan) {
  MemoryEstimate bytes;
  for (std::size_t i = 0; i < plan.chunks.size(); ++i) {
    if (plan.chunks[i].is_on(plan.stages[offload_plan.stage]))
      add_chunk(bytes, plan, plan.chunks[i], offload_plan.shard_devices[i]);
  }
  return bytes;
}

}  // namespace trainyard
