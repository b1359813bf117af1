#include "plan/rollout_limits.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "plan/actions.h"
#include "plan/generation.h"
#include "plan/memory.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// The device memory of one stage's chunks while it generates.
struct ChunkBytes {
  std::int64_t resident = 0;
  std::int64_t passing = 0;  ///< The gathered weights, if each chunk is released after its use.
  std::int64_t kept = 0;     ///< The same if none is.
};

ChunkBytes chunk_bytes(const Plan& plan, std::size_t stage, const ParallelSettings& parallel) {
  if (plan.placement == Placement::kConst && parallel.device_budget) return {*parallel.device_budget};
  const OffloadPlan offload_plan = make_offload_plan(plan, stage, 0);
  const MemoryEstimate resident = resident_bytes(plan, offload_plan);
  ChunkBytes bytes{resident.states(), forward_gathered_bytes(plan, offload_plan)};
  if (offload_plan.budget) bytes.resident = *offload_plan.budget - bytes.passing;
  if (!plan.device.backend.is_gpu) bytes.resident += resident.host;
  for (std::size_t i = 0; i < plan.chunks.size(); ++i) {
    if (plan.chunks[i].is_on(plan.stages[stage]) && is_gathered(plan, offload_plan.shard_devices[i])) {
      bytes.kept += plan.chunks[i].weight_bytes();
    }
  }
  return bytes;
}

}  // namespace

std::int64_t rollouts_per_rank(const Plan& plan, const Workload& workload) {
  // Mirrors Predictor::generate(), which deals out whole groups if there are enough.
  const std::int64_t count = workload.rollouts.prompts;
  const std::int64_t turn = std::clamp<std::int64_t>(count / plan.sharding.ranks, 1, workload.group_size);
  const std::int64_t round = turn * plan.sharding.ranks;
  return count / round * turn + std::min(turn, count % round);
}

GenerationLimits rollout_limits(const Plan& plan, const Workload& workload, std::int64_t sequences) {
  GenerationLimits limits = generation_limits(plan, workload.rollouts, sequences);
  limits.cache_tokens = std::max(limits.cache_tokens, generation_limits(plan, workload.generation, 1).cache_tokens);
  // Prompts need room beside the running sequences.
  limits.pass_tokens = std::max(limits.pass_tokens, 2 * sequences);
  return limits;
}

void widen_for_rollouts(Plan& plan, const Recipe& recipe, const Workload& workload) {
  std::vector<ChunkBytes> chunks(plan.stages.size());
  for (std::size_t stage = 0; stage < chunks.size(); ++stage) chunks[stage] = chunk_bytes(plan, stage, recipe.parallel);
  // Sets the limits, and returns the memory that is left on the fullest stage.
  const auto try_limits = [&](std::int64_t sequences, std::int64_t ChunkBytes::* gathered) {
    plan.generation = rollout_limits(plan, workload, sequences);
    std::int64_t used = 0;
    for (std::size_t stage = 0; stage < chunks.size(); ++stage) {
      const std::int64_t working = generation_memory(plan, stage).total() + chunks[stage].*gathered;
      used = std::max(used, chunks[stage].resident + with_overhead(working, plan));
    }
    return plan.device.target_bytes() - used;
  };
  const std::int64_t all = rollouts_per_rank(plan, workload);
  const auto most_that_fit = [&](std::int64_t ChunkBytes::* gathered) {
    std::int64_t fitting = 0;
    for (std::int64_t too_many = all + 1; too_many - fitting > 1;) {
      const std::int64_t middle = std::midpoint(fitting, too_many);
      (try_limits(middle, gathered) >= 0 ? fitting : too_many) = middle;
    }
    return fitting;
  };

  std::int64_t sequences = recipe.objective.decode_batch_size.value_or(0);
  if (sequences == 0) {
    // Gathering the weights for each token slows a pass down by more than this.
    constexpr std::int64_t kGatherCost = 4;
    const std::int64_t beside_kept = most_that_fit(&ChunkBytes::kept);
    const std::int64_t beside_passing = most_that_fit(&ChunkBytes::passing);
    sequences = kGatherCost * beside_kept >= beside_passing ? beside_kept : beside_passing;
  }
  const std::int64_t spare = try_limits(std::clamp<std::int64_t>(sequences, 1, all), &ChunkBytes::kept);
  const std::int64_t kept = std::ranges::max(chunks, {}, &ChunkBytes::kept).kept;
  plan.generation.gathered_bytes = std::clamp<std::int64_t>(kept + spare, 0, kept);
}

}  // namespace trainyard
