#include "train/comparison.h"

#include <fmt/format.h>

#include <algorithm>

#include "train/forgetting.h"

namespace trainyard {
namespace {

void note_missing_outputs(Evaluation& evaluation) {
  std::vector<std::string>& notices = evaluation.info.notices;
  // Every row of preferences has a reply with a loss, and only some are answered.
  if (evaluation.info.shape != RowShape::kReferences) return;
  const std::size_t failed = std::erase_if(
      evaluation.rows, [](const RowResult& row) { return row.output.tokens == 0 && !row.output.prediction; });
  if (failed > 0) notices.push_back(fmt::format("Rows that could not be decoded are left out: {}.", failed));
  if (evaluation.info.kind != AnswerKind::kText) return;
  const auto unanswered =
      std::ranges::count_if(evaluation.rows, [](const RowResult& row) { return !row.output.prediction; });
  if (unanswered == 0) return;
  notices.push_back(fmt::format(
      "Rows that count only for the loss, since they have no reply or were truncated before their last one: {}.",
      unanswered));
}

}  // namespace

Evaluation measure(Executor& executor, const Comparison& comparison, const EvalRows& rows,
                   const ProgressSink& progress) {
  std::string label;
  Predictor predictor(executor, comparison.recipe, comparison.model,
                      [&](const Progress& now) { progress({label + now.task, now.done, now.total}); });
  const auto load = [&](const WeightSource& weights) {
    predictor.report({"Loading the weights"});
    executor.chunks().load(std::cref(weights),
                           [&](TensorId tensor) { return comparison.model.spec.tensors[tensor].trained; });
  };
  Evaluation evaluation = start_evaluation(rows);
  std::optional<ForgettingMeter> forgetting;
  if (comparison.start != nullptr && comparison.start != comparison.baseline) {
    label = "Starting weights: ";
    load(*comparison.start);
    for (std::size_t i = 0; RowOutput& output : predictor.reply_losses(rows.dataset, rows.starts))
      evaluation.rows[i++].start = std::move(output);
  }
  if (comparison.baseline != nullptr) {
    label = "Baseline: ";
    load(*comparison.baseline);
    for (std::size_t i = 0; RowOutput& output : predictor.outputs(rows, comparison.teacher)) {
      RowResult& row = evaluation.rows[i++];
      if (comparison.start == comparison.baseline) row.start = output;
      row.baseline = std::move(output);
    }
    forgetting.emplace(predictor, comparison.general_prompts);
  }
  label.clear();
  load(comparison.weights);
  for (std::size_t i = 0; RowOutput& output : predictor.outputs(rows, comparison.teacher))
    evaluation.rows[i++].output = std::move(output);
  if (forgetting) evaluation.forgetting = forgetting->compare();
  note_missing_outputs(evaluation);
  return evaluation;
}

}  // namespace trainyard
