#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scoring/scorer.h"

// What an evaluation measured, row by row. summary.h turns it into figures.

namespace trainyard {

/// What the predictions are, which decides the scores that need no scorer.
enum class AnswerKind : std::uint8_t {
  kNone,        ///< Nothing is generated: only the loss.
  kText,        ///< Scored by the scorers.
  kTranscript,  ///< Also WER and CER.
  kClass,       ///< Accuracy.
};

/// What the rows hold besides a prompt.
enum class RowShape : std::uint8_t {
  kReferences,  ///< What the model should say, if anything.
  kPairs,       ///< A chosen reply, which is the reference, and a rejected one.
  kRatings,     ///< One reply: the reference if it is rated good, and otherwise the rejected one.
};

/// One model's result on one row.
struct RowOutput {
  double loss = 0;          ///< Summed over the supervised tokens.
  std::int64_t tokens = 0;  ///< Supervised tokens. Of a pair, only the chosen reply's.
  /// Empty if the row has no reply to generate, as with a plain text among chats. Such a row counts only for the loss.
  std::optional<std::string> prediction;
  bool is_cut = false;                   ///< The prediction reached max_new_tokens or the end of the context.
  std::map<std::string, double> scores;  ///< By name. score_rows() fills in all but teacher_kl.
  double rejected_loss = 0;
  std::int64_t rejected_tokens = 0;
};

struct RowResult {
  std::string file;
  std::int64_t line = 0;
  std::string prompt;
  std::string reference;
  std::string media;           ///< The row's image or audio file. Empty unless it has a file of its own.
  std::int64_t sample = 0;     ///< Its first sample's index in the data that was scored.
  bool is_trained_on = false;  ///< The run's training data has the same input.
  RowOutput output;
  std::optional<RowOutput> baseline;
  std::string rejected;
  /// The losses under the run's starting weights, if its rewards are relative to them (dpo and kto).
  std::optional<RowOutput> start;
};

/// How the tuned model differs from its base on one general prompt. The sums are over the tokens of the prompt's reply,
/// or of the base model's answer if it has none.
struct ForgettingRow {
  std::string prompt;
  std::string base_answer;
  std::string answer;
  double kl = 0;  ///< KL(base || tuned), in nats.
  double base_loss = 0;
  double loss = 0;
  std::int64_t tokens = 0;
};

/// A scorer's part in GRPO's reward.
struct WeightedScorer {
  std::string name;
  double weight = 1;
};

struct EvaluationInfo {
  std::string model;                 ///< The run's name, or a model's.
  std::optional<std::int64_t> step;  ///< Of the run's checkpoint.
  std::string baseline;              ///< The other model's name. Empty without a comparison.
  bool baseline_is_base = false;     ///< The other model is the one that the run started from.
  std::string data;                  ///< The file that was scored. Empty for the run's validation rows.
  std::int64_t total_rows = 0;       ///< In the data. Fewer may have been scored.
  AnswerKind kind = AnswerKind::kNone;
  std::vector<std::string> scorers;
  std::int64_t max_new_tokens = 0;
  bool losses_compare = true;   ///< False if the models have different tokenizers, so their losses do not compare.
  std::string general_prompts;  ///< The file of the forgetting rows. Empty for the built-in, model-written prompts.
  std::vector<std::string> notices;
  double time = 0;  ///< Unix time in seconds.
  RowShape shape = RowShape::kReferences;
  double beta = 0;                      ///< The scale of the rewards of chosen and rejected replies.
  std::vector<WeightedScorer> rewards;  ///< Each is also in `scorers`.
  std::string teacher;                  ///< Empty unless the rows have teacher_kl.
};

struct Evaluation {
  EvaluationInfo info;
  std::vector<RowResult> rows;  ///< Empty for a run without validation data.
  std::vector<ForgettingRow> forgetting;
};

/// Runs info.scorers on every prediction and computes the rewards, the baseline's too. Throws InputError.
void score_rows(Evaluation& evaluation, const ScorerOptions& options);

}  // namespace trainyard
