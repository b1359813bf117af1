#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "modalities/common/modality.h"
#include "verdict/evaluation.h"

// The rows that a model is scored on.

namespace trainyard {

struct EvalRows {
  Dataset dataset;
  std::vector<std::int64_t> starts;  ///< The first sample of each row, ascending.
  std::vector<RowContent> contents;  ///< One per row.
  std::int64_t total = 0;            ///< The rows in the dataset.
  AnswerKind kind = AnswerKind::kNone;
  std::int64_t max_new_tokens = 0;
  RowShape shape = RowShape::kReferences;
};

/// Returns the samples of the row that begins at `start`.
std::vector<std::int64_t> samples_of_row(const Dataset& dataset, std::int64_t start);
/// For a dataset of rated replies.
bool is_rated_good(const Dataset& dataset, std::int64_t sample);

/// Returns what a model can be asked to predict for this data.
AnswerKind answer_kind(const Recipe& recipe, const Dataset& dataset);
inline bool is_generated(AnswerKind kind) { return kind == AnswerKind::kText || kind == AnswerKind::kTranscript; }

/// False for a preference task without eval.scorers. Only a few of its rows are then answered, for the user to read.
bool scores_answers(const Recipe& recipe);
constexpr std::int64_t kUnscoredAnswers = 8;

/// Returns eval.max_new_tokens, with `auto` resolved for this data.
std::int64_t max_answer_tokens(const Recipe& recipe, const Dataset& dataset);

/// Returns `count` evenly spaced numbers below `size`, or all of them if there are fewer.
std::vector<std::int64_t> evenly_spaced(std::int64_t size, std::int64_t count);

/// Reads up to `limit` rows, drawn from all over the recipe's validation data.
EvalRows read_eval_rows(const Recipe& recipe, const Modality& modality, const Dataset& validation, AnswerKind kind,
                        std::int64_t limit);

/// Returns an evaluation of the rows, with no outputs yet.
Evaluation start_evaluation(const EvalRows& rows);

/// Marks the rows whose input is also in `train`. `scored` is the dataset that the rows came from.
void mark_trained_rows(std::span<RowResult> rows, const Modality& modality, const Dataset& scored,
                       const Dataset& train);

/// Whether a reply's reward is relative to the run's starting weights.
bool has_relative_rewards(const Recipe& recipe);

/// Returns eval.scorers and, for GRPO, the rewards.
std::vector<std::string> validation_scorers(const Recipe& recipe);

/// Returns the answer in a generated text. A reasoning model's thoughts are left out, unless the reference has its own
/// or a scorer's pattern looks for them.
std::string final_answer(const std::string& generated, const std::string& reference, const Recipe& recipe);

}  // namespace trainyard
