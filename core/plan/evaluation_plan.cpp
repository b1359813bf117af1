#include "plan/evaluation_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "plan/actions.h"
#include "plan/generation.h"
#include "plan/lay_out.h"
#include "plan/memory.h"
#include "plan/teacher_plan.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Returns the memory that a frozen stage needs besides its activations and KV cache.
std::int64_t inference_bytes(const Plan& plan, std::size_t stage) {
  const OffloadPlan offload_plan = make_offload_plan(plan, stage, 0);
  std::int64_t gathered = decoding_actions(plan, offload_plan, 0).gathered_bytes;
  if (plan.teacher) {
    gathered = std::max(gathered, forward_gathered_bytes(*plan.teacher, make_offload_plan(*plan.teacher, stage, 0)));
  }
  return resident_bytes(plan, offload_plan).states() + teacher_bytes(plan, stage).teacher + gathered +
         (plan.device.backend.is_gpu ? 0 : runtime_bytes(plan));
}

}  // namespace

Plan make_evaluation_plan(const Recipe& recipe, ModelSpec model, const GenerationLoad& load, const RankDevice& device,
                          const ModelSpec* teacher) {
  const ParallelSettings& parallel = recipe.parallel;
  Plan plan = lay_out_frozen(std::move(model), recipe.train.precision, device, parallel);
  const std::int64_t data_ranks = plan.sharding.ranks;
  plan.packing = {.ranks = data_ranks,
                  .tokens = recipe.train.micro_batch_tokens.value_or(device.backend.micro_batch_rows)};
  if (teacher != nullptr) plan.teacher = make_teacher_plan(plan, *teacher, parallel);
  const auto weight_bytes = [&] {
    std::vector<std::int64_t> by_stage(plan.stages.size());
    for (std::size_t stage = 0; stage < by_stage.size(); ++stage) by_stage[stage] = inference_bytes(plan, stage);
    return by_stage;
  };
  if (parallel.zero ? *parallel.zero == 3 : std::ranges::max(weight_bytes()) > device.target_bytes()) {
    // Frozen weights need no budget: they are offloaded entirely or not at all.
    if (parallel.placement != Placement::kDevice) plan.placement = Placement::kCpu;
    plan.zero = 3;
    plan.sharding = Sharding::for_stage(plan.zero, data_ranks, plan.placement);
  }
  if (plan.teacher) {
    plan.teacher = with_layout(*plan.teacher, layout_like(plan));
    for (const TeacherLayout layout : {TeacherLayout::kSharded, TeacherLayout::kOffloaded}) {
      if (std::ranges::max(weight_bytes()) <= device.target_bytes()) break;
      if (layout == TeacherLayout::kOffloaded && !device.backend.is_gpu) break;
      plan.teacher = with_layout(*plan.teacher, std::max(layout, layout_like(plan)));
    }
  }
  for (const std::int64_t bytes : weight_bytes()) {
    if (bytes > device.bytes) {
      throw TypedError(
          ErrorKind::kOutOfMemory,
          fmt::format("The model needs {}{} per rank, but only {} is free. End the programs that hold the "
                      "memory, or use another device or parallel layout.",
                      describe_bytes(bytes), plan.teacher ? " with its teacher" : "", describe_bytes(device.bytes)));
    }
    plan.memory.push_back({.working_bytes = std::max<std::int64_t>(0, device.target_bytes() - bytes)});
  }
  widen_generation(plan, load);
  return plan;
}

}  // namespace trainyard
