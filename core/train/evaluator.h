#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/position.h"
#include "job/job.h"
#include "metrics/metrics.h"
#include "parallel/executor.h"
#include "train/bad_samples.h"

namespace trainyard {

/// Evaluates the model during a run. Every rank must make the same calls, and gets the same results.
class Evaluator {
 public:
  /// `job` and `executor` must outlive it.
  Evaluator(const Job& job, Executor& executor);

  /// Computes the metrics of the job's validation set, which must exist.
  MetricsRow validate(const Position& position);

  /// Generates the model's greedy answers to `generate.prompts`, which are dealt out to the data-parallel ranks.
  std::vector<std::string> answer_prompts();

  [[nodiscard]] BadSamples& bad_samples() { return bad_samples_; }

 private:
  [[nodiscard]] PackedStep pack(std::span<const std::int64_t> indices);
  /// Transcribes `generate.clips` evenly spaced validation samples, and adds their WER and CER.
  void add_error_rates(MetricsRow& row);

  const Job& job_;
  const Mesh& mesh_;
  Executor& executor_;
  BadSamples bad_samples_;
};

}  // namespace trainyard
