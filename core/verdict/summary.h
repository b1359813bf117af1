#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "scoring/estimate.h"
#include "verdict/evaluation.h"

// An evaluation's figures, each with its 95% interval.

namespace trainyard {

/// With fewer rows, even all of them moving one way could be chance (sign test), so no difference counts as a change.
constexpr std::int64_t kMinRowsToTell = 6;

enum class Change : std::uint8_t { kBetter, kWorse, kWithinNoise };

struct ScoreSummary {
  std::string name;  ///< A scorer's name, or that of a built-in score such as loss.
  Estimate value;
  std::optional<Estimate> baseline;
  std::optional<Estimate> difference;  ///< This model minus the baseline, paired by row.
  Change change = Change::kWithinNoise;
  std::int64_t rows = 0;  ///< That have this score.
  /// The baseline is not a model's figure but the one that chance would give, since the other model has no rewards.
  bool is_against_chance = false;
};

/// What happened to a row, by the evaluation's main score.
enum class Outcome : std::uint8_t {
  // A score that is right or wrong, with a baseline.
  kFixed,
  kBroken,
  kStillWrong,
  kStillRight,
  // The same without a baseline.
  kRight,
  kWrong,
  // A graded score, such as ROUGE or the loss, with a baseline.
  kImproved,
  kWorsened,
  kUnchanged,
  kNone,
};

struct ClassSummary {
  std::string label;
  std::int64_t support = 0;
  std::optional<Estimate> precision;  ///< Empty if the label was never predicted.
  Estimate recall;
};

struct Confusion {
  std::vector<ClassSummary> classes;
  /// [reference][prediction]. One more column counts the predictions that are no label.
  std::vector<std::vector<std::int64_t>> counts;
};

struct ForgettingSummary {
  Estimate kl;  ///< Per token.
  ScoreSummary loss;
  std::vector<ForgettingRow> rows;  ///< At most 100, the highest KL per token first.
  std::int64_t prompts = 0;
};

struct Summary {
  EvaluationInfo info;
  std::int64_t rows = 0;
  std::vector<ScoreSummary> scores;  ///< The main score first. Empty if there are no rows.
  std::int64_t trained_on = 0;
  /// The main score without the rows that were trained on. Set if there are rows of both kinds.
  std::optional<ScoreSummary> unseen;
  std::int64_t cut = 0;  ///< This model's predictions that were cut.
  std::int64_t baseline_cut = 0;
  std::map<Outcome, std::int64_t> outcomes;
  std::optional<Confusion> confusion;  ///< Where the references are few labels.
  std::optional<ForgettingSummary> forgetting;
};

Summary summarize(const Evaluation& evaluation);

/// Returns null if no row has the score.
const ScoreSummary* find_score(const Summary& summary, const std::string& name);

/// Whether preference training has made the chosen replies, or those to the general prompts, far less likely than under
/// the baseline. Such a model may still rank replies well.
bool has_collapsed(const Summary& summary);

/// Returns each row's outcome, in order.
std::vector<Outcome> row_outcomes(const Evaluation& evaluation);

constexpr int kEvaluationFormat = 1;

/// "still_wrong", as in the JSON files.
std::string to_string(Outcome outcome);

/// The object that `trainyard eval --json` prints, without `results`. A figure that is not finite is written as null.
Json to_json(const Summary& summary);
/// Throws Json::exception if a field is missing or has the wrong type.
Summary summary_from(const Json& json);

}  // namespace trainyard
