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
Residence all_on_host(const Plan& plan, std::size_t stage) {
  Residence residence{.stage = stage};
  for (const ChunkSpec& chunk : plan.chunks) {
    residence.shard_devices.push_back(chunk.trained || plan.sharding.weights ? Tier::kHost : Tier::kDevice);
  }
  return residence;
}

/// Returns the peak temporary memory of any action list, without caching.
InFlight max_in_flight(const Plan& plan, const Residence& residence) {
  InFlight peak;
  for (const Actions& actions :
       {training_actions(plan, residence, 2), inference_actions(plan, residence, 2, ActionKind::kEvalLoss)}) {
    InFlight now;
    for (const Action& action : actions) {
      now.update(action, plan);
      peak = {std::max(peak.weights, now.weights), std::max(peak.gradients, now.gradients)};
    }
  }
  return peak;
}

}  // namespace

Residence choose_residence(const Plan& plan, std::size_t stage, std::int64_t budget) {
  if (plan.placement == Placement::kDevice) return {stage, std::vector(plan.chunks.size(), Tier::kDevice)};
  Residence residence = all_on_host(plan, stage);
  if (!has_budget(plan.placement)) return residence;

  residence.budget = std::max(budget, least_budget(plan, stage));
  const Stage blocks = plan.stages[stage];
  const std::int64_t available = *residence.budget - max_in_flight(plan, residence).gradients;
  std::int64_t spare = available;
  for (std::size_t i = 0; i < plan.chunks.size(); ++i) {
    if (plan.chunks[i].is_on(blocks)) spare -= bytes_in_use(plan, plan.chunks[i], residence.shard_devices[i]);
  }
  for (std::size_t i = 0; i < plan.chunks.size() && spare >= 0; ++i) {
    const ChunkSpec& chunk = plan.chunks[i];
    // A GPU and the host round differently, so a tied weight's two copies must be updated on the same tier.
    if (!chunk.is_on(blocks) || chunk.is_shared_by(blocks)) continue;
    const std::int64_t cost =
        bytes_in_use(plan, chunk, Tier::kDevice) - bytes_in_use(plan, chunk, residence.shard_devices[i]);
    if (cost > spare) continue;
    spare -= cost;
    residence.shard_devices[i] = Tier::kDevice;
  }
  residence.cache_bytes = available - resident_bytes(plan, residence).states();
  return residence;
}

std::int64_t least_budget(const Plan& plan, std::size_t stage) {
  const Residence residence = all_on_host(plan, stage);
  return resident_bytes(plan, residence).states() + max_in_flight(plan, residence).total();
}

MemoryEstimate resident_bytes(const Plan& plan, const Residence& residence) {
  MemoryEstimate bytes;
  for (std::size_t i = 0; i < plan.chunks.size(); ++i) {
    if (plan.chunks[i].is_on(plan.stages[residence.stage]))
      add_chunk(bytes, plan, plan.chunks[i], residence.shard_devices[i]);
  }
  return bytes;
}

}  // namespace trainyard
