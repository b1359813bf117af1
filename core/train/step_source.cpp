#include "train/step_source.h"

#include <algorithm>

#include "recipe/step_ranges.h"
#include "train/batches.h"
#include "train/rollouts.h"
#include "train/teacher.h"

namespace trainyard {
namespace {

/// Samples with their own labels.
class LabelledSteps final : public StepSource {
 public:
  explicit LabelledSteps(const StepContext& context) : context_(context) {}

  ReadyStep prepare(Step& step, Split split) override {
    const RandomKey key = RandomKey(context_.job.recipe.train.seed).with("dropout").with(step.samples.after.step);
    return {make_batches(step.packed, context_.executor, split == Split::kTrain ? std::optional(key) : std::nullopt),
            static_cast<double>(step.packed.supervised_tokens)};
  }

 private:
  StepContext context_;
};

class DistillationSteps final : public StepSource {
 public:
  explicit DistillationSteps(const StepContext& context)
      : executor_(context.executor),
        teacher_(*context.job.plan.teacher, context.job.recipe, *context.job.teacher, executor_.mesh()) {}

  ReadyStep prepare(Step& step, Split split) override {
    if (split == Split::kTrain) executor_.timeline().enter(Phase::kForward);
    ReadyStep ready{make_shared_batches(step.packed, executor_), static_cast<double>(step.packed.supervised_tokens)};
    teacher_.add_predictions(step.packed, ready.batches);
    return ready;
  }

 private:
  Executor& executor_;
  Teacher teacher_;
};

/// Pairs, or replies with a rating.
class PreferenceSteps final : public StepSource {
 public:
  explicit PreferenceSteps(const StepContext& context) : context_(context) {}

  ReadyStep prepare(Step& step, Split split) override {
    Executor& executor = context_.executor;
    const Objective& objective = context_.objective;
    if (split == Split::kTrain) executor.timeline().enter(Phase::kForward);
    std::vector<Example> examples = context_.dataset(split).examples(step.samples.indices);
    std::vector<Example> probes = objective.probes(examples);
    if (objective.needs_reference()) {
      context_.reference.add_column(examples, probes, split == Split::kTrain ? steps_after(step) : NextExamples());
    }
    for (std::size_t i = 0; std::vector<double>& values : sequence_log_probs(probes, executor)) {
      probes[i++].columns[kLogProbColumn] = std::move(values);
    }
    objective.add_columns(examples, probes);

    step.packed = pack_examples(examples, executor.plan().packing, executor.mesh().data.rank());
    ReadyStep ready{make_shared_batches(step.packed, executor), static_cast<double>(examples.size())};
    for (Batch& batch : ready.batches) {
      batch.block_loss_factor = ready.denominator / static_cast<double>(step.packed.supervised_tokens);
    }
    return ready;
  }

 private:
  /// Yields the examples and probes of the steps that follow, up to the first that is skipped.
  [[nodiscard]] NextExamples steps_after(const Step& step) const {
    const Job& job = context_.job;
    return [this, &job, order = SampleOrder(job.train, job.recipe), skipped = StepRanges(job.recipe.data.skip_steps),
            position = step.samples.after]() mutable -> std::vector<std::vector<Example>> {
      const std::optional<StepSamples> next = order.next(position);
      if (!next || skipped.contains(next->after.step)) return {};
      position = next->after;
      const std::vector<Example> examples = job.train.examples(next->indices);
      return {examples, context_.objective.probes(examples)};
    };
  }

  StepContext context_;
};

}  // namespace

bool ReadyStep::all_groups_tie() const {
  return !groups.empty() && std::ranges::all_of(groups, &CompletionGroup::is_tied);
}

std::unique_ptr<StepSource> make_step_source(const StepContext& context) {
  const Task task = context.job.recipe.task;
  if (is_preference(task)) return std::make_unique<PreferenceSteps>(context);
  if (task == Task::kDistill) return std::make_unique<DistillationSteps>(context);
  if (task == Task::kGrpo) return std::make_unique<Rollouts>(context);
  return std::make_unique<LabelledSteps>(context);
}

}  // namespace trainyard
