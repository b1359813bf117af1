#pragma once

#include <optional>
#include <vector>

#include "checkpoint/weight_source.h"
#include "evaluation/inputs/general_prompts.h"
#include "train/predictor.h"

namespace trainyard {

/// One model, or two that share an architecture and their frozen weights.
struct Comparison {
  const Recipe& recipe;
  const ModelSource& model;
  const WeightSource& weights;
  const WeightSource* baseline = nullptr;
  std::vector<GeneralPrompt> general_prompts;  ///< Only used with a baseline.
  /// The run's starting weights, if its rewards are relative to them. It may be `baseline`.
  const WeightSource* start = nullptr;
  TaughtBatches teacher;  ///< Optional.
};

/// Loads each model into the executor in turn, and returns their outputs on the rows. The frozen weights must be loaded
/// already. Every rank must make the same call. All call `progress` together, so it may communicate or throw.
Evaluation measure(Executor& executor, const Comparison& comparison, const EvalRows& rows,
                   const ProgressSink& progress);

}  // namespace trainyard
