#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/step_stream.h"
#include "job/job.h"
#include "parallel/executor.h"
#include "run/logging/group_log.h"
#include "train/reference.h"

namespace trainyard {

/// What the objective needs to score one step.
struct ReadyStep {
  std::vector<Batch> batches;
  double denominator = 0;  ///< Of the loss, over all ranks.

  // Only from rollouts.
  std::vector<CompletionGroup> groups;
  std::vector<NamedValue> metrics;

  [[nodiscard]] bool all_groups_tie() const;
};

/// Turns the samples of a step into batches: as they are, with a reference's or a teacher's predictions, or by sampling
/// completions. Every rank must make the same calls.
class StepSource {
 public:
  virtual ~StepSource() = default;

  /// Replaces `step.packed` by what the batches hold, if that differs. Throws SharedError.
  virtual ReadyStep prepare(Step& step, Split split) = 0;
  /// The same for a training step that has been prepared before, with the completions that it sampled then.
  virtual ReadyStep repeat(Step& step, const std::vector<CompletionGroup>& /*groups*/) {
    return prepare(step, Split::kTrain);
  }
};

/// What a source works with. All of it must outlive the source.
struct StepContext {
  const Job& job;
  const Objective& objective;
  Executor& executor;
  Reference& reference;

  [[nodiscard]] const Dataset& dataset(Split split) const {
    return split == Split::kTrain ? job.train : *job.validation;
  }
};

std::unique_ptr<StepSource> make_step_source(const StepContext& context);

}  // namespace trainyard
