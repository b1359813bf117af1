#include "evaluation/inputs/run_needs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "evaluation/inputs/eval_rows.h"
#include "modalities/traits.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

void check_scorers(const char* key, const std::vector<std::string>& names) try {
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) throw InputError(name + " is listed twice.");
    std::ignore = Scorer(name);
  }
} catch (const InputError& error) {
  throw SettingError(key, error.what());
}

/// The metrics of a validation that say which of two models is the better one.
std::vector<std::string> validation_metrics(const Recipe& recipe) {
  std::vector<std::string> metrics = {"loss"};
  if (is_preference(recipe.task)) {
    metrics.insert(metrics.end(), {"reward_accuracy", "reward_margin"});
  } else {
    metrics.emplace_back(recipe.task == Task::kGrpo ? "reward" : "accuracy");
  }
  if (row_kind(recipe.task) == RowKind::kPairs) metrics.emplace_back("sft_loss");
  if (recipe.task == Task::kDistill) metrics.emplace_back("teacher_kl");
  if (traits_of(recipe.task).scores_transcripts && recipe.generate.clips > 0)
    metrics.insert(metrics.end(), {"wer", "cer"});
  std::ranges::copy(validation_scorers(recipe), std::back_inserter(metrics));
  return metrics;
}

/// KTO's margin is between the good replies and the bad ones, and its scorers need a good one as their reference.
void check_ratings(const Recipe& recipe, const Dataset& validation) {
  if (recipe.eval.best != "reward_margin" && recipe.eval.scorers.empty()) return;
  bool has_good = false;
  bool has_bad = false;
  for (std::int64_t i = 0; i < validation.size() && !(has_good && has_bad); ++i) {
    (is_rated_good(validation, i) ? has_good : has_bad) = true;
  }
  if (recipe.eval.best == "reward_margin" && !(has_good && has_bad)) {
    throw SettingError("eval.best", "reward_margin needs both good and bad replies among the validation rows.");
  }
  if (!has_good) throw SettingError("eval.scorers", "No validation row has a good reply to score an answer against.");
}

}  // namespace

void check_rewards(const Recipe& recipe) {
  if (recipe.task == Task::kGrpo) check_scorers("objective.rewards", recipe.objective.rewards);
}

void check_eval_settings(const Recipe& recipe, const std::optional<Dataset>& validation) {
  check_rewards(recipe);
  check_scorers("eval.scorers", recipe.eval.scorers);
  if (!recipe.eval.scorers.empty() && validation && answer_kind(recipe, *validation) != AnswerKind::kText) {
    throw SettingError("eval.scorers", "Scorers need the task sft, and validation rows with a prompt and a reply.");
  }
  if (recipe.task == Task::kKto && validation) check_ratings(recipe, *validation);
  const std::vector<std::string> metrics = validation_metrics(recipe);
  if (std::ranges::count(metrics, recipe.eval.best) > 0) return;
  throw SettingError("eval.best", fmt::format("This run's validation computes {}, but not {}. A scorer must also be "
                                              "in eval.scorers.",
                                              fmt::join(metrics, ", "), recipe.eval.best));
}

GenerationLoad with_evaluation(GenerationLoad load, const Recipe& recipe, const Dataset* validation, std::int64_t rows,
                               const std::vector<GeneralPrompt>& prompts) {
  const auto cover = [&](const GenerationLoad& other) {
    load = load.prompts == 0 ? other
                             : GenerationLoad{std::max(load.prompts, other.prompts),
                                              std::max(load.longest_prompt, other.longest_prompt),
                                              std::max(load.max_new_tokens, other.max_new_tokens)};
  };
  if (!scores_answers(recipe)) rows = std::min(rows, kUnscoredAnswers);
  if (validation != nullptr && rows > 0 && is_generated(answer_kind(recipe, *validation))) {
    cover({std::min(rows, validation->size()), validation->longest(), max_answer_tokens(recipe, *validation)});
  }
  for (const GeneralPrompt& one : prompts) cover({std::ssize(prompts), std::ssize(one.prompt), kGeneralReplyTokens});
  return load;
}

}  // namespace trainyard
