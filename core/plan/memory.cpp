#include "plan/memory.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "plan/actions.h"
#include "plan/generation.h"
#include "plan/teacher_plan.h"

namespace trainyard {
namespace {

using enum ActionKind;

std::int64_t logits_bytes(const Plan& plan, const Load& load) {
  if (load.loss_rows == 0) return 0;
  const Backend& backend = plan.device.backend;
  const std::int64_t width = plan.costs.back().output_elements();
  const std::int64_t max_rows = plan.teacher ? backend.divergence_rows(width) : backend.logits_rows(width);
  const std::int64_t parts = (load.loss_rows + max_rows - 1) / max_rows;
  const std::int64_t rows = load.is_bound ? std::min(load.loss_rows, max_rows) : (load.loss_rows + parts - 1) / parts;
  if (plan.teacher) return rows * width * Backend::kDivergenceCopies * element_bytes(Precision::kFp32);
  return rows * width * element_bytes(backend.has_fp32_logits ? Precision::kFp32 : plan.precision);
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
              cost.weight_copy_bytes + logits_bytes(plan, load)};
    case kReceiveOutput:
      return {message, message};
    case kSendGradient:
      return {message, -message};
    default:
      return {};
  }
}

/// Returns what persists between steps, with the teacher's weights.
MemoryEstimate all_resident_bytes(const Plan& plan, const OffloadPlan& offload_plan) {
  MemoryEstimate resident = resident_bytes(plan, offload_plan);
  const MemoryEstimate teacher = teacher_bytes(plan, offload_plan.stage);
  resident.teacher = teacher.teacher;
  resident.host += teacher.host;
  return resident;
}

/// Returns the peak of a stage's forward pass without gradients, up to the head's hidden states. A block holds its
/// input, its output and about as much as its backward pass would need or find saved.
Effect forward_peak(const Plan& plan, std::size_t stage, const Load& load) {
  Effect peak;
  for (std::size_t block = plan.stages[stage].first; block < plan.stages[stage].end; ++block) {
    const BlockCost& cost = plan.costs[block];
    const std::int64_t input = block == 0 ? 0 : plan.costs[block - 1].output_elements();
    const bool is_head = block + 1 == plan.costs.size();
    const std::int64_t elements = load.rows * (input + (is_head ? 0 : cost.output_elements()));
    const std::int64_t inside = (is_head ? load.loss_rows : load.rows) * std::max(cost.saved_bytes, cost.scratch_bytes);
    peak.while_running = std::max(peak.while_running, elements * element_bytes(plan.precision) + inside);
    peak.buffers = std::max(peak.buffers, cost.weight_copy_bytes);
  }
  return peak;
}

/// Returns the bytes that a row takes in a Batch: its ids, positions and targets, and RoPE's cosines and sines.
std::int64_t batch_row_bytes(const Plan& plan) {
  constexpr std::int64_t kIndexBytes = 7 * sizeof(std::int64_t);
  std::int64_t bytes = kIndexBytes;
  for (const RopeSettings& rope : plan.model.decoder().ropes) {
    bytes += 2 * std::ssize(rope.inv_freq) * element_bytes(plan.precision);
  }
  return bytes;
}

/// The teacher goes over all of a step, or of a validation chunk, before the student does.
void add_teacher_passes(MemoryForecast& forecast, const Plan& plan, const OffloadPlan& offload_plan, const Load& load) {
  const std::size_t stage = offload_plan.stage;
  const MemoryEstimate resident = all_resident_bytes(plan, offload_plan);
  const auto add = [&](const Effect& pass, const Load& share, std::int64_t gathered_bytes) {
    MemoryEstimate now = resident;
    now.activations =
        pass.while_running + teacher_hidden_bytes(plan, stage, share) + share.rows * batch_row_bytes(plan);
    now.buffers = pass.buffers + gathered_bytes;
    if (now.total() > forecast.peak.total()) forecast.peak = now;
    forecast.working_bytes = std::max(forecast.working_bytes, now.activations + pass.buffers);
  };
  // The teacher's gathered weights are outside the student's budget.
  const std::int64_t teachers = forward_gathered_bytes(*plan.teacher, make_offload_plan(*plan.teacher, stage, 0));
  const auto add_teacher = [&](const Load& micro_batch, const Load& share) {
    Effect pass = forward_peak(*plan.teacher, stage, micro_batch);
    pass.while_running += share.rows * batch_row_bytes(*plan.teacher);
    pass.buffers += teachers;
    add(pass, share, 0);
  };
  add_teacher(load, plan.step_share);

  const Load& chunk = plan.validation_share;
  if (chunk.rows == 0) return;
  const std::int64_t rows = std::min(std::max(load.rows, plan.packing.tokens), chunk.rows);
  const Load full{.rows = rows, .loss_rows = std::min(rows, chunk.loss_rows), .is_bound = true};
  add_teacher(full, chunk);
  const std::int64_t students = forward_gathered_bytes(plan, offload_plan);
  add(forward_peak(plan, stage, full), chunk, students);
  if (stage + 1 == plan.stages.size()) add(effect_of({kLoss, plan.costs.size() - 1}, plan, full), chunk, students);
}

MemoryEstimate peak_of_generation(const Plan& plan, const OffloadPlan& offload_plan, std::int64_t working_bytes) {
  const GenerationMemory generation = generation_memory(plan, offload_plan.stage);
  MemoryEstimate peak = all_resident_bytes(plan, offload_plan);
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
  const std::int64_t entries = reads_text ? (plan.teacher ? 2 : 1) * plan.model.decoder().vocab_size : 0;
  return kLibraries + plan.held_data_bytes + kTokenizerEntry * entries;
}

std::int64_t with_overhead(std::int64_t working_bytes, const Plan& plan) {
  return working_bytes + (plan.device.backend.is_gpu ? 0 : runtime_bytes(plan) + fragmentation(working_bytes));
}

MemoryForecast estimate_memory(const Plan& plan, const OffloadPlan& offload_plan, const std::vector<Load>& loads) {
  const MemoryEstimate resident = all_resident_bytes(plan, offload_plan);
  const std::int64_t taught = teacher_hidden_bytes(plan, offload_plan.stage, plan.step_share);
  MemoryForecast forecast{resident};
  InFlight chunks;
  std::vector<std::int64_t> held(loads.size());
  for (const Action& action : training_actions(plan, offload_plan, loads.size())) {
    chunks.update(action, plan);
    const Effect effect = is_on_chunk(action.kind) ? Effect() : effect_of(action, plan, loads[action.micro_batch]);
    MemoryEstimate now = resident;
    now.activations = std::reduce(held.begin(), held.end()) + taught + effect.while_running;
    now.buffers = chunks.total() + effect.buffers;
    if (now.total() > forecast.peak.total()) forecast.peak = now;
    forecast.working_bytes = std::max(forecast.working_bytes, now.activations + effect.buffers);
    held[action.micro_batch] += effect.afterwards;
  }
  if (plan.teacher) add_teacher_passes(forecast, plan, offload_plan, std::ranges::max(loads, {}, &Load::rows));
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
  const std::int64_t room =
      plan.device.target_bytes() - teacher_bytes(plan, stage).teacher - with_overhead(working_bytes, plan);
  return std::max(min_budget(plan, stage), std::min(room, ceiling));
}

}  // namespace trainyard
