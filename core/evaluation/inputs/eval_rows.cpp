#include "evaluation/inputs/eval_rows.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "data/hold_out.h"
#include "modalities/traits.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Draws one row from each of `limit` equal ranges. A fixed stride would miss labels that take turns in the file.
std::vector<std::int64_t> draw_rows(const std::vector<std::int64_t>& all, std::int64_t limit) {
  if (limit >= std::ssize(all)) return all;
  // The fraction is rounded up to whole rows.
  const HoldOut draw(std::ssize(all), (static_cast<double>(limit) - 0.5) / static_cast<double>(all.size()));
  std::vector<std::int64_t> rows(draw.held());
  for (std::int64_t i = 0; i < draw.held(); ++i) rows[i] = all[draw.held_sample(i)];
  return rows;
}

RowShape shape_of(Task task) {
  if (!is_preference(task)) return RowShape::kReferences;
  return row_kind(task) == RowKind::kPairs ? RowShape::kPairs : RowShape::kRatings;
}

/// KTO reads a pair as two rated replies, so each of them becomes a row.
void split_pairs(EvalRows& rows) {
  const Dataset& dataset = rows.dataset;
  const std::vector<std::int64_t> starts = std::exchange(rows.starts, {});
  const std::vector<RowContent> contents = std::exchange(rows.contents, {});
  rows.total = dataset.size();
  for (std::size_t row = 0; row < starts.size(); ++row) {
    for (const std::int64_t sample : samples_of_row(dataset, starts[row])) {
      rows.starts.push_back(sample);
      RowContent& content = rows.contents.emplace_back(contents[row]);
      content.label = is_rated_good(dataset, sample);
      if (content.rejected && !*content.label) content.reference = *content.rejected;
      content.rejected.reset();
    }
  }
}

}  // namespace

std::vector<std::int64_t> samples_of_row(const Dataset& dataset, std::int64_t start) {
  std::vector<std::int64_t> samples = {start};
  for (std::int64_t i = start + 1; i < dataset.size() && !dataset.starts_row(i); ++i) samples.push_back(i);
  return samples;
}

bool is_rated_good(const Dataset& dataset, std::int64_t sample) {
  return dataset.examples({&sample, 1}).front().columns.at(kLabelColumn).front() > 0;
}

AnswerKind answer_kind(const Recipe& recipe, const Dataset& dataset) {
  if (is_preference(recipe.task) || recipe.task == Task::kGrpo) return AnswerKind::kText;
  switch (traits_of(recipe.task).inference) {
    case InferenceKind::kChat:
      return dataset.report().chats > 0 ? AnswerKind::kText : AnswerKind::kNone;
    case InferenceKind::kTranscription:
      return AnswerKind::kTranscript;
    case InferenceKind::kClassification:
      return AnswerKind::kClass;
    case InferenceKind::kCompletion:
      break;
  }
  return AnswerKind::kNone;
}

bool scores_answers(const Recipe& recipe) { return !is_preference(recipe.task) || !recipe.eval.scorers.empty(); }

std::int64_t max_answer_tokens(const Recipe& recipe, const Dataset& dataset) {
  constexpr std::int64_t kMinTokens = 32;
  constexpr std::int64_t kMaxUnscoredTokens = 128;
  if (recipe.eval.max_new_tokens != kAutomatic) return recipe.eval.max_new_tokens;
  if (recipe.task == Task::kGrpo) return recipe.objective.max_new_tokens;
  std::int64_t longest = 0;
  for (std::int64_t i = 0; i < dataset.size(); ++i) longest = std::max(longest, dataset.supervised_tokens(i));
  const std::int64_t tokens = std::max(kMinTokens, longest + longest / 2);
  return scores_answers(recipe) ? tokens : std::min(tokens, kMaxUnscoredTokens);
}

std::vector<std::int64_t> evenly_spaced(std::int64_t size, std::int64_t count) {
  std::vector<std::int64_t> numbers(std::min(count, size));
  for (std::int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = i * size / std::ssize(numbers);
  return numbers;
}

EvalRows read_eval_rows(const Recipe& recipe, const Modality& modality, const Dataset& validation, AnswerKind kind,
                        std::int64_t limit) {
  const std::vector<std::int64_t> all = validation.row_starts();
  EvalRows rows{.dataset = validation,
                .starts = draw_rows(all, limit),
                .total = std::ssize(all),
                .kind = kind,
                .max_new_tokens = is_generated(kind) ? max_answer_tokens(recipe, validation) : 0,
                .shape = shape_of(recipe.task)};
  const char* key = recipe.data.validation.empty() ? "data.train" : "data.validation";
  rows.contents = modality.read_rows(recipe, key, validation, rows.starts);
  if (rows.shape == RowShape::kRatings) split_pairs(rows);
  return rows;
}

Evaluation start_evaluation(const EvalRows& rows) {
  Evaluation evaluation{
      .info = {
          .total_rows = rows.total, .kind = rows.kind, .max_new_tokens = rows.max_new_tokens, .shape = rows.shape}};
  evaluation.rows.reserve(rows.starts.size());
  for (std::size_t i = 0; i < rows.starts.size(); ++i) {
    const SampleOrigin origin = rows.dataset.origin(rows.starts[i]);
    const RowContent& content = rows.contents[i];
    const bool is_bad = !content.label.value_or(true);
    evaluation.rows.push_back({.file = origin.file,
                               .line = origin.line,
                               .prompt = content.prompt,
                               .reference = is_bad ? "" : content.reference,
                               .media = content.media,
                               .sample = rows.starts[i],
                               .rejected = is_bad ? content.reference : content.rejected.value_or("")});
  }
  return evaluation;
}

void mark_trained_rows(std::span<RowResult> rows, const Modality& modality, const Dataset& scored,
                       const Dataset& train) {
  std::unordered_map<std::uint64_t, std::vector<RowResult*>> by_input;
  for (RowResult& row : rows) by_input[modality.row_keys(scored, row.sample).input].push_back(&row);
  for (std::int64_t i = 0; i < train.size() && !by_input.empty(); ++i) {
    if (!train.starts_row(i)) continue;
    const auto found = by_input.extract(modality.row_keys(train, i).input);
    if (found.empty()) continue;
    for (RowResult* row : found.mapped()) row->is_trained_on = true;
  }
}

bool has_relative_rewards(const Recipe& recipe) { return recipe.task == Task::kDpo || recipe.task == Task::kKto; }

std::vector<std::string> validation_scorers(const Recipe& recipe) {
  std::vector<std::string> names = recipe.eval.scorers;
  if (recipe.task != Task::kGrpo) return names;
  for (const std::string& name : recipe.objective.rewards) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

std::string final_answer(const std::string& generated, const std::string& reference, const Recipe& recipe) {
  constexpr std::string_view kEndOfThoughts = "</think>";
  const std::size_t end = generated.rfind(kEndOfThoughts);
  if (end == std::string::npos || reference.find(kEndOfThoughts) != std::string::npos) return generated;
  const auto wants_thoughts = [](const std::string& name) {
    return name.starts_with("regex:") && name.find("think>") != std::string::npos;
  };
  if (std::ranges::any_of(validation_scorers(recipe), wants_thoughts)) return generated;
  return generated.substr(std::min(generated.find_first_not_of('\n', end + kEndOfThoughts.size()), generated.size()));
}

}  // namespace trainyard
