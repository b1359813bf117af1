#include "plan/memory.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "plan/actions.h"
#include "plan/generation.h"

namespace trainyard {
namespace {

using enum ActionKind;

std::int64_t logits_bytes(const Plan& plan, std::int64_t loss_rows) {
  if (loss_rows == 0) return 0;
  const std::int64_t width = plan.costs.back().output_elements();
  const std::int64_t max_rows = plan.device.backend.logits_rows(width);
  const std::int64_t parts = (loss_rows + max_rows - 1) / max_rows;
  const std::int64_t bytes = element_bytes(plan.device.backend.has_fp32_logits ? Precision::kFp32 : plan.precision);
  return (loss_rows + parts - 1) / parts * width * bytes;
}

/// How an action changes the bytes of live activations.
struct Effect {
  std::int64_t while_running = 0;
  std::int64_t afterwards = 0;
  std::int64_t buffers = 0;  ///< Temporary, while the action runs.
};

/// An output counts from the action that makes it until its gradient has been used.
Effect effect_of(const Action& action, const Plan& plan, Load load) {
  const BlockCost& cost = plan.costs[action.target];
  const std::int64_t rows = cost.rows_are_frames ? load.frames : load.rows;
  const std::int64_t message = rows * cost.output_elements() * element_bytes(plan.precision);
  const std::int64_t output = message - rows * cost.passed_elements * element_bytes(plan.precision);
  const std::int64_t kept = rows * cost.saved_bytes;
  const std::int64_t scratch =
      std::max(rows * cost.scratch_bytes, rows * cost.attention_row_bytes + load.samples * cost.attention_sample_bytes +
                                              cost.attention_fixed_bytes);
  switch (action.kind) {
    case kForwardNoGrad:
      return {output, action.target + 1 == plan.model.first_trained_block() ? output : 0};
    case kForwardStash:
      return {output, output};
    case kForward:
      return {kept + output, kept + output};
    case kRecompute:
      return {kept, kept};
    case kBackward:
      return {message + scratch, -kept - output, cost.weight_copy_bytes};
    case kLoss:
      return {load.loss_rows * (cost.saved_bytes + cost.scratch_bytes), 0,
              cost.weight_copy_bytes + logits_bytes(plan, load.loss_rows)};
    case kReceiveOutput:
      return {message, message};
    case kSendGradient:
      return {message, -message};
    default:
      return {};
  }
}

MemoryEstimate peak_of_generation(const Plan& plan, const OffloadPlan& offload_plan, std::int64_t working_bytes) {
  const GenerationMemory generation = generation_memory(plan, offload_plan.stage);
  MemoryEstimate peak = resident_bytes(plan, offload_plan);
  peak.activations = generation.activations;
  peak.buffers =
      generation.kv_cache + generation.buffers + decoding_actions(plan, offload_plan, working_bytes).gathered_bytes;
  return peak;
}

/// Only temporary allocations fragment the heap.
std::int64_t fragmentation(std::int64_t temporary_bytes) { return temporary_bytes / 16; }

}  // namespace

std::int64_t runtime_bytes(const Plan& plan) {
  // Measured on the CPU: the resident part of LibTorch's code and tables, plus the matmul kernels and their buffers.
  constexpr std::int64_t kLibraries = 420'000'000;
  constexpr std::int64_t kTokenizerEntry = 400;
  const bool reads_text = std::holds_alternative<DecoderSpec>(plan.model.net);
  return kLibraries + plan.held_data_bytes + (reads_text ? kTokenizerEntry * plan.model.decoder().vocab_size : 0);
}

MemoryForecast estimate_memory(const Plan& plan, const OffloadPlan& offload_plan, const std::vector<Load>& loads) {
  const MemoryEstimate resident = resident_bytes(plan, offload_plan);
  MemoryForecast forecast{resident};
  InFlight chunks;
  std::vector<std::int64_t> held(loads.size());
  for (const Action& action : training_actions(plan, offload_plan, loads.size())) {
    chunks.update(action, plan);
    const Effect effect = is_on_chunk(action.kind) ? Effect() : effect_of(action, plan, loads[action.micro_batch]);
    MemoryEstimate now = resident;
    now.activations = std::reduce(held.begin(), held.end()) + effect.while_running;
    now.buffers = chunks.total() + effect.buffers;
    if (now.total() > forecast.peak.total()) forecast.peak = now;
    forecast.working_bytes = std::max(forecast.working_bytes, now.activations + effect.buffers);
    held[action.micro_batch] += effect.afterwards;
  }
  if (plan.generation.sequences > 0) {
    const MemoryEstimate generating = peak_of_generation(plan, offload_plan, forecast.working_bytes);
    if (generating.total() > forecast.peak.total()) forecast.peak = generating;
  }
  if (!plan.device.backend.is_gpu) {
    forecast.peak.waste = fragmentation(forecast.peak.activations + forecast.peak.buffers);
    forecast.peak.runtime = runtime_bytes(plan);
  }
  return forecast;
}

std::vector<StageMemory> plan_memory(const Plan& plan, const ParallelSettings& parallel,
                                     const std::vector<Load>& loads) {
  std::vector<StageMemory> stages;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const MemoryForecast offloaded = estimate_memory(plan, make_offload_plan(plan, stage, 0), loads);
    StageMemory& memory =
        stages.emplace_back(StageMemory{.working_bytes = offloaded.working_bytes, .peak = offloaded.peak});
    if (!has_budget(plan.placement)) continue;
    memory.budget = chunk_budget(memory.working_bytes, plan, stage, parallel);
    memory.peak = estimate_memory(plan, make_offload_plan(plan, stage, memory.budget), loads).peak;
    // Under placement auto, the first step runs fully offloaded.
    if (plan.placement == Placement::kAuto) memory.peak.host = offloaded.peak.host;
  }
  return stages;
}

void plan_snapshots(Plan& plan, bool saves_before_end) {
  std::vector<std::int64_t> by_stage;
  for (const Stage& stage : plan.stages) {
    std::int64_t bytes = 0;
    for (const ChunkSpec& chunk : plan.chunks) {
      if (chunk.trained && stage.holds(chunk.first_block)) bytes += chunk.gradient_bytes() * (1 + plan.moments);
    }
    by_stage.push_back(bytes / plan.sharding.ranks);
  }
  // A snapshot is only an optimization, so it must leave a fifth of the host's memory free.
  if (plan.all_host_bytes() + std::ranges::max(by_stage) > plan.device.host_bytes / 5 * 4) return;
  plan.snapshot_bytes = std::ranges::max(by_stage);
  if (plan.device.backend.is_gpu || !saves_before_end) return;
  for (std::size_t stage = 0; stage < by_stage.size(); ++stage) plan.memory[stage].peak.snapshot = by_stage[stage];
}

std::int64_t chunk_budget(std::int64_t working_bytes, const Plan& plan, std::size_t stage,
                          const ParallelSettings& parallel) {
  if (plan.placement == Placement::kConst && parallel.device_budget) return *parallel.device_budget;
  working_bytes = std::max(working_bytes, generation_memory(plan, stage).total());
  const std::int64_t ceiling = parallel.device_budget.value_or(std::numeric_limits<std::int64_t>::max());
  const std::int64_t overhead = plan.device.backend.is_gpu ? 0 : runtime_bytes(plan) + fragmentation(working_bytes);
  const std::int64_t room = plan.device.target_bytes() - working_bytes - overhead;
  return std::max(min_budget(plan, stage), std::min(room, ceiling));
}

}  // namespace trainyard
