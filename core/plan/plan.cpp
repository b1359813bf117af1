#include "plan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "plan/generation.h"
#include "plan/lay_out.h"
#include "plan/layout_search.h"
#include "plan/memory.h"
#include "plan/offload.h"
#include "plan/rollout_limits.h"
#include "plan/step_time.h"
#include "plan/teacher_plan.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

bool has_bf16_moments(const OptimizerSettings& optimizer) {
  return optimizer.moments == MomentType::kBf16 && optimizer.type != OptimizerType::kSgd;
}

/// In deterministic mode, flash attention's backward pass has a separate accumulator per multiprocessor.
void add_deterministic_scratch(Plan& plan, const Workload& workload) {
  for (BlockCost& cost : plan.costs) {
    const std::int64_t elements = workload.longest_sample() * cost.attention_head_dim;
    cost.attention_fixed_bytes += plan.device.multiprocessors * elements * element_bytes(Precision::kFp32);
  }
}

/// Where sequences share the rows of a prefix, attention works on a copy of all tokens, and its output projection saves
/// the rows. Sharing makes everything else smaller, so the estimate is an upper bound.
void add_shared_prefix_copies(Plan& plan) {
  for (BlockCost& cost : plan.costs) cost.saved_bytes += cost.query_size * element_bytes(plan.precision);
}

void add_teacher(Plan& plan, const Recipe& recipe, const Workload& workload) {
  plan.teacher = make_teacher_plan(plan, *workload.teacher, recipe.parallel);
  const PackingLimits limits{plan.sharding.ranks, recipe.train.micro_batch_size.value_or(0)};
  for (const std::vector<Load>& step : workload.first_steps) {
    plan.step_share = std::ranges::max(plan.step_share, largest_share(step, limits), {}, &Load::loss_rows);
  }
  plan.validation_share = largest_share(workload.validation_chunk, limits);
}

/// The minimum assumes no overlap of reductions, which a tight budget disables.
void set_min_budgets(Plan& plan) {
  const std::int64_t chosen = std::exchange(plan.reducing_bytes, 0);
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    plan.memory[stage].min_budget = min_budget(plan, stage);
  }
  plan.reducing_bytes = chosen;
}

/// A run also saves at the end of each epoch, and after each new best validation loss.
bool saves_before_end(const Recipe& recipe, const Workload& workload) {
  const auto occurs = [&](std::int64_t every) { return every > 0 && every < workload.steps; };
  return workload.has_second_epoch || occurs(recipe.checkpoint.every_steps) || occurs(recipe.train.validate_every);
}

void check_budget(const Plan& plan, const ParallelSettings& parallel) {
  if (has_budget(plan.placement) && parallel.device_budget && *parallel.device_budget < plan.min_budget()) {
    throw SettingError(
        "parallel.device_budget",
        fmt::format("A step needs {} of chunks on the device at once. Use {} or more, or {}.",
                    describe_bytes(plan.min_budget()), plan.min_budget(),
                    plan.sharding.weights ? "a smaller parallel.chunk_size" : "ZeRO 3 to offload the weights too"));
  }
}

}  // namespace

MemoryEstimate Plan::peak() const {
  return std::ranges::max(memory, {}, [](const StageMemory& stage) { return stage.peak.total(); }).peak;
}

std::int64_t Plan::host_bytes() const {
  return std::ranges::max(memory, {}, [](const StageMemory& stage) { return stage.peak.host; }).peak.host;
}

std::int64_t Plan::all_host_bytes() const {
  return host_bytes() + (device.backend.is_gpu ? runtime_bytes(*this) : peak().tensors() + peak().overhead());
}

std::size_t Plan::embedding_stage() const {
  const std::size_t block = model.audio() != nullptr ? model.audio()->blocks() : 0;
  return std::ranges::find_if(stages, [&](const Stage& stage) { return stage.holds(block); }) - stages.begin();
}

std::int64_t Plan::min_budget() const { return std::ranges::max(memory, {}, &StageMemory::min_budget).min_budget; }

std::int64_t Plan::recomputed_layers() const {
  std::int64_t layers = 0;
  for (const Stage& stage : stages) {
    layers = std::max(layers, std::count(recomputed.begin() + stage.first, recomputed.begin() + stage.end, true));
  }
  return layers;
}

std::vector<std::string> moment_names(const OptimizerSettings& optimizer) {
  if (optimizer.type != OptimizerType::kSgd) return {"exp_avg", "exp_avg_sq"};
  if (optimizer.momentum > 0) return {"momentum_buffer"};
  return {};
}

Plan make_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload, const RankDevice& device) {
  const ParallelSettings& parallel = recipe.parallel;
  const std::int64_t data_ranks = *parallel.ranks / parallel.stages();
  Plan plan{.model = model,
            .precision = recipe.train.precision,
            .device = device,
            .sharding = {.ranks = data_ranks},
            .reduces_in_bf16 = parallel.reduce_dtype == ReduceType::kBf16 && data_ranks > 1,
            .placement = parallel.placement,
            .moments = std::ssize(moment_names(recipe.optimizer)),
            .moment_precision = has_bf16_moments(recipe.optimizer) ? Precision::kBf16 : Precision::kFp32,
            .steps = workload.steps,
            .held_data_bytes = workload.held_bytes};
  lay_out(plan, parallel);
  for (const TensorSpec& tensor : model.tensors) {
    plan.parameters += tensor.elements();
    if (tensor.trained) plan.trainable_parameters += tensor.elements();
  }
  plan.checkpoint_bytes = plan.trainable_parameters * element_bytes(Precision::kFp32) * (1 + plan.moments);

  if (recipe.train.deterministic) add_deterministic_scratch(plan, workload);
  if (!is_supervised(recipe.task)) add_shared_prefix_copies(plan);
  if (workload.teacher) add_teacher(plan, recipe, workload);
  // The layout must leave room to generate one sequence.
  const bool has_rollouts = workload.rollouts.prompts > 0;
  plan.generation = has_rollouts ? rollout_limits(plan, workload, 1) : generation_limits(plan, workload.generation, 1);
  choose_layout(plan, recipe, workload);
  const std::vector<Load> loads = workload.heaviest_loads(plan.packing, plan.stages.size());
  plan.heaviest_micro_batch = loads.front().rows;
  if (has_rollouts) widen_for_rollouts(plan, recipe, workload);
  plan.memory = plan_memory(plan, parallel, loads);
  if (!has_rollouts) {
    widen_generation(plan, workload.generation);
    if (plan.generation.sequences > 1) plan.memory = plan_memory(plan, parallel, loads);
  }
  if (recipe.checkpoint.background) plan_snapshots(plan, saves_before_end(recipe, workload));
  set_min_budgets(plan);
  check_budget(plan, parallel);
  plan.step = estimate_step(plan, workload);
  return plan;
}

Plan make_inference_plan(ModelSpec model, Precision precision, const RankDevice& device) {
  Plan plan = lay_out_frozen(std::move(model), precision, device, {});
  if (std::holds_alternative<DecoderSpec>(plan.model.net)) fill_memory_with_generation(plan);
  return plan;
}

}  // namespace trainyard
