// The JSON form of a summary, which is public: see docs/reference/scores.md.

#include <algorithm>
#include <array>

#include "verdict/rows_json.h"
#include "verdict/summary.h"

namespace trainyard {
namespace {

// In the order of their enums.
constexpr std::array kChangeNames = {"better", "worse", "within_noise"};
constexpr std::array kKindNames = {"none", "text", "transcript", "class"};
constexpr std::array kShapeNames = {"references", "pairs", "ratings"};
constexpr std::array kOutcomeNames = {"fixed", "broken",   "still_wrong", "still_right", "right",
                                      "wrong", "improved", "worsened",    "unchanged",   "none"};

[[noreturn]] void refuse(const std::string& problem) { throw Json::other_error::create(501, problem, nullptr); }

template <typename Enum, std::size_t Size>
Enum value_named(const std::array<const char*, Size>& names, const std::string& name) {
  const auto* const found = std::ranges::find_if(names, [&](const char* candidate) { return name == candidate; });
  if (found == names.end()) refuse("unknown name " + name);
  return static_cast<Enum>(found - names.begin());
}

Json estimate_json(const Estimate& estimate) {
  Json json = {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
  if (estimate.is_rough) json["rough"] = true;
  return json;
}

Estimate estimate_from(const Json& json) {
  return {number_or_nan(json.at("value")), number_or_nan(json.at("low")), number_or_nan(json.at("high")),
          json.value("rough", false)};
}

Json score_json(const ScoreSummary& score) {
  Json json = estimate_json(score.value);
  json["rows"] = score.rows;
  if (score.baseline && score.difference) {
    json["baseline"] = estimate_json(*score.baseline);
    json["difference"] = estimate_json(*score.difference);
    json["change"] = kChangeNames.at(static_cast<std::size_t>(score.change));
    if (score.is_against_chance) json["against_chance"] = true;
  }
  return json;
}

ScoreSummary score_from(const std::string& name, const Json& json) {
  ScoreSummary score{.name = name, .value = estimate_from(json), .rows = json.at("rows")};
  if (json.contains("baseline")) {
    score.baseline = estimate_from(json.at("baseline"));
    score.difference = estimate_from(json.at("difference"));
    score.change = value_named<Change>(kChangeNames, json.at("change"));
    score.is_against_chance = json.value("against_chance", false);
  }
  return score;
}

Json classes_json(const Confusion& confusion) {
  Json classes = Json::array();
  for (const ClassSummary& entry : confusion.classes) {
    classes.push_back({{"label", entry.label},
                       {"support", entry.support},
                       {"precision", entry.precision ? estimate_json(*entry.precision) : Json()},
                       {"recall", estimate_json(entry.recall)}});
  }
  return classes;
}

Confusion confusion_from(const Json& json) {
  Confusion confusion;
  for (const Json& entry : json.at("classes")) {
    const Json& precision = entry.at("precision");
    confusion.classes.push_back({entry.at("label"), entry.at("support"),
                                 precision.is_null() ? std::nullopt : std::optional(estimate_from(precision)),
                                 estimate_from(entry.at("recall"))});
  }
  json.at("confusion").get_to(confusion.counts);
  const std::size_t classes = confusion.classes.size();
  if (confusion.counts.size() != classes ||
      std::ranges::any_of(confusion.counts, [&](const auto& row) { return row.size() != classes + 1; })) {
    refuse("the confusion matrix has the wrong size");
  }
  return confusion;
}

Json forgetting_json(const ForgettingSummary& forgetting) {
  Json rows = Json::array();
  for (const ForgettingRow& row : forgetting.rows) rows.push_back(forgetting_row_json(row));
  return {{"prompts", forgetting.prompts},
          {"kl", estimate_json(forgetting.kl)},
          {"loss", score_json(forgetting.loss)},
          {"rows", std::move(rows)}};
}

ForgettingSummary forgetting_from(const Json& json) {
  ForgettingSummary forgetting{
      .kl = estimate_from(json.at("kl")), .loss = score_from("loss", json.at("loss")), .prompts = json.at("prompts")};
  if (!forgetting.loss.baseline) refuse("the loss on general prompts has no baseline");
  for (const Json& row : json.at("rows")) forgetting.rows.push_back(forgetting_row_from(row));
  return forgetting;
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
std::string text_from(const Json& json) { return json.is_null() ? "" : json.get<std::string>(); }

/// Only the tasks with an objective have these.
void add_objective(Json& json, const EvaluationInfo& info) {
  if (info.shape != RowShape::kReferences) {
    json["preferences"] = kShapeNames.at(static_cast<std::size_t>(info.shape));
    json["beta"] = info.beta;
  }
  for (const auto& [name, weight] : info.rewards) json["rewards"][name] = weight;
  if (!info.teacher.empty()) json["teacher"] = info.teacher;
}

void read_objective(const Json& json, EvaluationInfo& info) {
  info.shape = value_named<RowShape>(kShapeNames, json.value("preferences", kShapeNames[0]));
  info.beta = json.value("beta", 0.0);
  info.teacher = json.value("teacher", "");
  if (!json.contains("rewards")) return;
  for (const auto& [name, weight] : json.at("rewards").items()) info.rewards.push_back({name, weight.get<double>()});
}

Json info_json(const EvaluationInfo& info) {
  return {{"format", kEvaluationFormat},
          {"time", info.time},
          {"model", info.model},
          {"step", info.step ? Json(*info.step) : Json()},
          {"against", text_or_null(info.baseline)},
          {"against_base", info.baseline_is_base},
          {"data", text_or_null(info.data)},
          {"answers", kKindNames.at(static_cast<std::size_t>(info.kind))},
          {"scorers", info.scorers},
          {"max_new_tokens", info.max_new_tokens},
          {"losses_compare", info.losses_compare},
          {"general_prompts", text_or_null(info.general_prompts)},
          {"notices", info.notices},
          {"total_rows", info.total_rows}};
}

EvaluationInfo info_from(const Json& json) {
  const Json& step = json.at("step");
  return {.model = json.at("model"),
          .step = step.is_null() ? std::nullopt : std::optional(step.get<std::int64_t>()),
          .baseline = text_from(json.at("against")),
          .baseline_is_base = json.at("against_base"),
          .data = text_from(json.at("data")),
          .total_rows = json.at("total_rows"),
          .kind = value_named<AnswerKind>(kKindNames, json.at("answers")),
          .scorers = json.at("scorers").get<std::vector<std::string>>(),
          .max_new_tokens = json.at("max_new_tokens"),
          .losses_compare = json.at("losses_compare"),
          .general_prompts = text_from(json.at("general_prompts")),
          .notices = json.at("notices").get<std::vector<std::string>>(),
          .time = json.at("time")};
}

}  // namespace

std::string to_string(Outcome outcome) { return kOutcomeNames.at(static_cast<std::size_t>(outcome)); }

Json to_json(const Summary& summary) {
  Json json = info_json(summary.info);
  add_objective(json, summary.info);
  json["rows"] = summary.rows;
  json["main_score"] = summary.scores.empty() ? Json() : Json(summary.scores.front().name);
  json["scores"] = Json::object();
  for (const ScoreSummary& score : summary.scores) json["scores"][score.name] = score_json(score);
  if (summary.info.shape != RowShape::kReferences) json["collapsed"] = has_collapsed(summary);
  json["outcomes"] = Json::object();
  for (const auto& [outcome, count] : summary.outcomes) json["outcomes"][to_string(outcome)] = count;
  json["trained_on"] = summary.trained_on;
  if (summary.unseen) json["unseen"] = score_json(*summary.unseen);
  json["cut"] = summary.cut;
  json["baseline_cut"] = summary.baseline_cut;
  if (summary.confusion) {
    json["classes"] = classes_json(*summary.confusion);
    json["confusion"] = summary.confusion->counts;
  }
  if (summary.forgetting) json["forgetting"] = forgetting_json(*summary.forgetting);
  return json;
}

Summary summary_from(const Json& json) {
  Summary summary{.info = info_from(json),
                  .rows = json.at("rows"),
                  .trained_on = json.at("trained_on"),
                  .cut = json.at("cut"),
                  .baseline_cut = json.at("baseline_cut")};
  read_objective(json, summary.info);
  const std::string main = text_from(json.at("main_score"));
  for (const auto& [name, score] : json.at("scores").items()) {
    // A tool may have sorted the keys.
    summary.scores.insert(name == main ? summary.scores.begin() : summary.scores.end(), score_from(name, score));
  }
  for (const auto& [name, count] : json.at("outcomes").items()) {
    summary.outcomes[value_named<Outcome>(kOutcomeNames, name)] = count;
  }
  if (json.contains("unseen")) summary.unseen = score_from(main, json.at("unseen"));
  if (json.contains("classes")) summary.confusion = confusion_from(json);
  if (json.contains("forgetting")) summary.forgetting = forgetting_from(json.at("forgetting"));
  return summary;
}

}  // namespace trainyard
