#include "verdict/report_parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "scoring/matching.h"
#include "verdict/measures.h"
#include "verdict/rewards.h"
#include "verdict/words.h"

namespace trainyard {

std::string describe_subject(const Summary& summary) {
  const EvaluationInfo& info = summary.info;
  std::string text = display_name(info.model);
  if (info.step) text += fmt::format(" at step {}", *info.step);
  if (!info.baseline.empty()) text += " against " + display_name(info.baseline);
  if (!info.teacher.empty()) text += ", with the teacher " + display_name(info.teacher);
  if (summary.rows == 0) return text;
  text += fmt::format(", on {}", summary.rows);
  if (info.total_rows > summary.rows) text += fmt::format(" of the {}", info.total_rows);
  const char* rows = std::max(info.total_rows, summary.rows) == 1 ? "row" : "rows";
  if (info.data.empty()) return text + " validation " + rows;
  return text + fmt::format(" {} of {}", rows, display_name("./" + info.data));
}

ModelTitles model_titles(const EvaluationInfo& info) {
  return info.baseline_is_base ? ModelTitles{"Tuned", "Base"} : ModelTitles{"Model", "Baseline"};
}

ReplyTitles reply_titles(RowShape shape) {
  if (shape == RowShape::kPairs) return {"Chosen", "Rejected", "Margin"};
  if (shape == RowShape::kRatings) return {"Rated good", "Rated bad", "Reward"};
  return {.reference = "Reference"};
}

std::string format_row_reward(RowShape shape, const RowResult& row) {
  const auto reward_of = [name = row_reward_name(shape)](const RowOutput& output) {
    return output.scores.contains(name) ? format_difference(name, output.scores.at(name)) : "";
  };
  const std::string before = row.baseline ? reward_of(*row.baseline) : "";
  return (before.empty() ? "" : before + " to ") + reward_of(row.output);
}

std::vector<std::size_t> answered_rows(const Evaluation& evaluation, std::size_t count) {
  std::vector<std::size_t> rows;
  for (std::size_t i = 0; i < evaluation.rows.size(); ++i) {
    if (evaluation.rows[i].output.prediction) rows.push_back(i);
  }
  std::ranges::stable_partition(rows, [&](std::size_t i) {
    const RowResult& row = evaluation.rows[i];
    return row.baseline && row.baseline->prediction != row.output.prediction;
  });
  rows.resize(std::min(rows.size(), count));
  return rows;
}

std::map<Outcome, std::vector<std::size_t>> rows_by_outcome(const Evaluation& evaluation) {
  std::vector<double> interest(evaluation.rows.size(), -HUGE_VAL);
  if (evaluation.info.shape != RowShape::kReferences) {
    std::ranges::transform(evaluation.rows, interest.begin(), [&](const RowResult& row) {
      const auto reward = row.output.scores.find(row_reward_name(evaluation.info.shape));
      return reward == row.output.scores.end() || std::isnan(reward->second) ? HUGE_VAL : std::abs(reward->second);
    });
  } else if (const std::vector<Measure> measures = measures_of(evaluation); !measures.empty()) {
    const Measure& main = measures.front();
    for (std::size_t i = 0; i < main.rows.size(); ++i) {
      const double value = rate_of(main.terms[i]);
      const double badness = lower_is_better(main.name) ? value : -value;
      const double key = main.baseline.empty() ? badness : std::abs(value - rate_of(main.baseline[i]));
      interest[main.rows[i]] = std::isnan(key) ? HUGE_VAL : key;
    }
  }
  std::map<Outcome, std::vector<std::size_t>> groups;
  const std::vector<Outcome> outcomes = row_outcomes(evaluation);
  for (std::size_t i = 0; i < outcomes.size(); ++i) groups[outcomes[i]].push_back(i);
  for (auto& [outcome, rows] : groups) {
    std::ranges::stable_sort(rows, std::greater(), [&](std::size_t row) { return interest[row]; });
  }
  return groups;
}

std::string format_row_score(const std::string& name, const RowOutput& output) {
  if (name == "loss") {
    return output.tokens > 0 ? format_score(name, output.loss / static_cast<double>(output.tokens)) : "";
  }
  const auto score = output.scores.find(name);
  return score == output.scores.end() ? "" : format_score(name, score->second);
}

std::string row_place(const RowResult& row) {
  const std::string file = display_name("./" + row.file);
  return row.line > 0 ? fmt::format("{}:{}", file, row.line) : file;
}

std::vector<ForgettingRow> most_changed_answers(const ForgettingSummary& forgetting, std::size_t count) {
  std::vector<ForgettingRow> rows;
  for (const ForgettingRow& row : forgetting.rows) {
    if (rows.size() < count && !is_exact_match(row.base_answer, row.answer)) rows.push_back(row);
  }
  return rows;
}

}  // namespace trainyard
