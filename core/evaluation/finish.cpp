#include "evaluation/finish.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "run/journal.h"
#include "run/run_folder.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

/// A handful of references cannot show that long answers are really a few labels.
constexpr std::int64_t kEnoughReferences = 50;

void add_training_references(std::vector<std::string>& references, const Job& job) try {
  std::vector<std::int64_t> samples;
  for (std::int64_t i = 0; i < job.train.size() && std::ssize(samples) < kEnoughReferences; ++i) {
    if (job.train.starts_row(i)) samples.push_back(i);
  }
  for (RowContent& row :
       job.model.modality->read_rows(job.recipe, "data.train", job.train, samples, RowDetail::kTexts)) {
    references.push_back(std::move(row.reference));
  }
} catch (const InputError&) {
  // The files may have changed during the run, and the rows' own references still give a choice.
  return;
}

std::vector<std::string> choose_scorers(const std::vector<std::string>& named, const Evaluation& evaluation,
                                        const Job* trained) {
  if (evaluation.info.kind == AnswerKind::kNone) return {};
  if (!named.empty() || evaluation.info.kind != AnswerKind::kText || evaluation.info.shape != RowShape::kReferences)
    return named;
  std::vector<std::string> references;
  for (const RowResult& row : evaluation.rows) {
    if (row.output.prediction) references.push_back(row.reference);
  }
  if (references.empty()) return {};
  if (trained != nullptr && std::ssize(references) < kEnoughReferences) add_training_references(references, *trained);
  return default_scorers(references);
}

/// Such an answer is scored as wrong, though the model has not answered yet.
void note_cut_thoughts(Evaluation& evaluation) {
  const auto is_thinking = [](const RowOutput& output) {
    return output.is_cut && output.prediction && output.prediction->find("<think>") != std::string::npos &&
           output.prediction->find("</think>") == std::string::npos;
  };
  std::int64_t count = 0;
  for (const RowResult& row : evaluation.rows) {
    count += (is_thinking(row.output) ? 1 : 0) + (row.baseline && is_thinking(*row.baseline) ? 1 : 0);
  }
  if (count == 0) return;
  evaluation.info.notices.push_back(
      fmt::format("Answers that were cut off while the model was still thinking, and so score too low: {}. For a fair "
                  "score, raise --max-new-tokens or eval.max_new_tokens.",
                  count));
}

/// Only a row of prompts can be answered without having a reference.
void note_missing_references(Evaluation& evaluation) {
  EvaluationInfo& info = evaluation.info;
  const auto needy =
      std::ranges::find_if(info.scorers, [](const auto& name) { return Scorer(name).needs_reference(); });
  const auto count = std::ranges::count(evaluation.rows, "", &RowResult::reference);
  if (info.rewards.empty() || needy == info.scorers.end() || count == 0) return;
  info.notices.push_back(fmt::format("Rows without the reference answer that {} needs: {}.", *needy, count));
}

void describe_objective(Evaluation& evaluation, const Recipe& recipe) {
  EvaluationInfo& info = evaluation.info;
  const ObjectiveSettings& objective = recipe.objective;
  if (evaluation.rows.empty()) return;
  if (is_preference(recipe.task)) info.beta = objective.beta;
  if (recipe.task == Task::kDistill) info.teacher = model_name(objective.teacher);
  if (recipe.task != Task::kGrpo) return;
  for (std::size_t i = 0; i < objective.rewards.size(); ++i) {
    info.rewards.push_back({objective.rewards[i], objective.reward_weight(i)});
  }
}

}  // namespace

std::string model_name(const std::string& name) {
  return display_name(fs::exists(name) ? run_path(name).string() : name);
}

std::string base_name(const ModelSource& model) { return model_name(model.parent.empty() ? model.name : model.parent); }

void finish_evaluation(Evaluation& evaluation, const std::vector<std::string>& scorers, const Recipe& recipe,
                       const Job* trained, const std::function<void()>& on_tick) {
  EvaluationInfo& info = evaluation.info;
  const EvalSettings& settings = recipe.eval;
  describe_objective(evaluation, recipe);
  info.scorers = choose_scorers(scorers, evaluation, trained);
  if (!evaluation.forgetting.empty()) info.general_prompts = settings.general_prompts;
  if (!info.scorers.empty()) note_cut_thoughts(evaluation);
  note_missing_references(evaluation);
  score_rows(evaluation, {std::chrono::seconds(settings.timeout), on_tick});
  info.time = seconds_now();
}

}  // namespace trainyard
