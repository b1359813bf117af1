#pragma once

#include <string>
#include <vector>

#include "data/position.h"
#include "job/job.h"
#include "metrics/metrics.h"
#include "parallel/executor.h"
#include "train/predictor.h"
#include "train/trainer.h"

namespace trainyard {

/// Evaluates the model during a run. Every rank must make the same calls, and gets the same results.
class Evaluator {
 public:
  /// `job` and `trainer` must outlive it.
  Evaluator(const Job& job, Trainer& trainer);

  /// Computes the metrics of the job's validation set, which must exist. For GRPO they all come from add_scores().
  /// Throws SharedError.
  MetricsRow validate(const Position& position);

  /// Answers the validation rows, and adds the mean of each of `eval.scorers`. For GRPO it adds the rewards too, and
  /// the loss is minus the reward. Throws SharedError if a scorer fails.
  void add_scores(MetricsRow& row);

  /// Generates the model's greedy answers to `generate.prompts`.
  std::vector<Reply> answer_prompts();

  [[nodiscard]] BadSamples& bad_samples() { return bad_samples_; }
  /// The validation rows that are answered. They are read at the start, since their files may change during the run.
  [[nodiscard]] const EvalRows& rows() const { return rows_; }

 private:
  /// Transcribes `generate.clips` evenly spaced validation samples, and adds their WER and CER.
  void add_error_rates(MetricsRow& row);

  const Job& job_;
  const Mesh& mesh_;
  Trainer& trainer_;
  Predictor predictor_;
  BadSamples bad_samples_;
  EvalRows rows_;
};

}  // namespace trainyard
