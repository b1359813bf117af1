#pragma once

#include <string>
#include <vector>

#include "train/predictor.h"
#include "train/step_source.h"

namespace trainyard {

/// GRPO's steps: it samples a group of completions for each prompt from the current weights, rewards them, and makes
/// each an example with its advantage.
class Rollouts final : public StepSource {
 public:
  explicit Rollouts(const StepContext& context);

  /// Only for training steps. Validation scores greedy answers instead.
  ReadyStep prepare(Step& step, Split split) override;
  ReadyStep repeat(Step& step, const std::vector<CompletionGroup>& groups) override;

 private:
  [[nodiscard]] std::vector<CompletionGroup> sample(const StepSamples& step);
  void add_rewards(std::vector<CompletionGroup>& groups) const;
  void add_token_reference(std::vector<Batch>& batches) const;

  StepContext context_;
  Predictor predictor_;
};

/// Tells the user why a run whose groups all tie cannot learn, and what to try.
std::string explain_ties(const std::vector<CompletionGroup>& last_step, std::int64_t tied_groups);

}  // namespace trainyard
