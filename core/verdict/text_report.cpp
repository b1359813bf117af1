// The verdict for a terminal.

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "scoring/one_line.h"
#include "verdict/report.h"
#include "verdict/report_parts.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

constexpr int kColumns = 100;
constexpr std::size_t kRowsPerOutcome = 3;
constexpr std::size_t kMaxMatrixClasses = 10;
constexpr std::size_t kMaxListedClasses = 20;

using Table = std::vector<std::vector<std::string>>;

/// Wraps at spaces. Lines after the first are indented as far as `prefix` is long.
std::string paragraph(const std::string& text, const std::string& prefix = "") {
  const int room = kColumns - display_width(prefix);
  std::string wrapped = prefix;
  int width = 0;
  std::istringstream words(one_line(text, 20 * kColumns));
  for (std::string word; words >> word;) {
    word = one_line(word, room);
    const int size = display_width(word);
    if (width > 0 && width + 1 + size > room) {
      wrapped += "\n" + std::string(kColumns - room, ' ');
      width = 0;
    }
    if (width > 0) wrapped += ' ';
    wrapped += word;
    width += size + (width > 0 ? 1 : 0);
  }
  return wrapped + "\n";
}

/// The first column is aligned left and gives way if the table is too wide. The others are aligned right.
std::string table(const Table& rows) {
  std::vector<int> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  int room = kColumns - 2;
  for (std::size_t i = 1; i < widths.size(); ++i) room -= widths[i] + 2;
  widths[0] = std::min(widths[0], std::max(room, 2));

  std::string text;
  for (const auto& row : rows) {
    const std::string first = one_line(row[0], widths[0]);
    std::string line = "  " + first + std::string(widths[0] - display_width(first), ' ');
    for (std::size_t i = 1; i < row.size(); ++i)
      line += std::string(2 + widths[i] - display_width(row[i]), ' ') + row[i];
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string score_table(const Summary& summary) {
  const ModelTitles titles = model_titles(summary.info);
  if (std::ranges::none_of(summary.scores, [](const ScoreSummary& score) { return score.baseline.has_value(); })) {
    Table rows = {{"", "Value", "95% interval"}};
    for (const ScoreSummary& score : summary.scores) {
      rows.push_back({score_title(score.name), format_score(score.name, score.value.value),
                      format_interval(score.name, score.value)});
    }
    return table(rows);
  }
  Table rows = {{"", titles.baseline, titles.model, "Difference"}};
  for (const ScoreSummary& score : summary.scores) {
    const std::string& name = score.name;
    const bool compares = score.baseline && score.difference;
    const std::string chance = score.is_against_chance ? "by chance " : "";
    rows.push_back({score_title(name), compares ? chance + format_score(name, score.baseline->value) : "",
                    format_score(name, score.value.value),
                    compares ? format_difference(name, score.difference->value) : "", change_title(score)});
    rows.push_back(
        {"· 95% interval", compares && !score.is_against_chance ? format_interval(name, *score.baseline) : "",
         format_interval(name, score.value), compares ? format_interval(name, *score.difference, true) : ""});
  }
  return table(rows);
}

std::string class_tables(const Confusion& confusion) {
  const std::size_t classes = confusion.classes.size();
  const auto label = [&](std::size_t i) {
    return fmt::format("{} {}", i + 1, one_line(confusion.classes[i].label, 36));
  };
  const auto share = [](const Estimate& estimate) {
    return fmt::format("{} ({})", format_score("accuracy", estimate.value), format_interval("accuracy", estimate));
  };
  Table scores = {{"Label", "Rows", "Precision", "Recall"}};
  for (std::size_t i = 0; i < std::min(classes, kMaxListedClasses); ++i) {
    const ClassSummary& entry = confusion.classes[i];
    scores.push_back({label(i), std::to_string(entry.support),
                      entry.precision ? share(*entry.precision) : "never predicted", share(entry.recall)});
  }
  const std::string text = "\nLabels\n" + table(scores);
  if (classes > kMaxMatrixClasses) {
    return text + fmt::format("  The HTML page and the JSON have all {} labels and their confusion matrix.\n", classes);
  }
  Table matrix = {{"Reference, by predicted label"}};
  for (std::size_t i = 0; i < classes; ++i) {
    matrix[0].push_back(std::to_string(i + 1));
    matrix.push_back({label(i)});
    for (const std::int64_t count : confusion.counts[i])
      matrix.back().push_back(count > 0 ? std::to_string(count) : "·");
  }
  matrix[0].emplace_back("Other");
  return text + "\n" + table(matrix);
}

std::string field(const std::string& title, const std::string& text) {
  return fmt::format("    {:<11}{}\n", title, text.empty() ? "(empty)" : one_line(text, kColumns - 15));
}

std::string answer_fields(const EvaluationInfo& info, const RowResult& row) {
  const ModelTitles titles = model_titles(info);
  return (row.baseline && row.baseline->prediction ? field(titles.baseline, *row.baseline->prediction) : "") +
         (row.output.prediction ? field(titles.model, *row.output.prediction) : "");
}

std::string row_text(const Summary& summary, const RowResult& row, Outcome outcome) {
  const RowShape shape = summary.info.shape;
  const bool has_preferences = shape != RowShape::kReferences;
  const ReplyTitles replies = reply_titles(shape);
  std::string heading = row_place(row);
  if (has_preferences) {
    heading += fmt::format(": {} {}", replies.reward, format_row_reward(shape, row));
  } else if (outcome >= Outcome::kImproved && !summary.scores.empty()) {
    const ScoreSummary& main = summary.scores.front();
    const std::string before = main.baseline && row.baseline ? format_row_score(main.name, *row.baseline) + " to " : "";
    heading += fmt::format(": {} {}{}", score_title(main.name), before, format_row_score(main.name, row.output));
  }
  if (row.is_trained_on) heading += " (trained on)";
  std::string text = "  " + one_line(heading, kColumns - 2) + "\n";
  text += field(row.output.prediction || has_preferences ? "Prompt" : "Text", row.prompt);
  if (!row.reference.empty()) text += field(replies.reference, row.reference);
  if (row.output.rejected_tokens > 0) text += field(replies.rejected, row.rejected);
  return has_preferences ? text : text + answer_fields(summary.info, row);
}

/// The rows of preferences are listed by their rewards, so their answers get a section of their own.
std::string answers_text(const Evaluation& evaluation) {
  std::string text;
  for (const std::size_t i : answered_rows(evaluation, kRowsPerOutcome)) {
    const RowResult& row = evaluation.rows[i];
    text += "  " + one_line(row.prompt, kColumns - 2) + "\n" + answer_fields(evaluation.info, row);
  }
  return text.empty() ? "" : "\nAnswers\n" + text;
}

std::string rows_text(const Summary& summary, const Evaluation& evaluation) {
  std::string text;
  for (const auto& [outcome, rows] : rows_by_outcome(evaluation)) {
    if (outcome == Outcome::kNone && !summary.outcomes.empty()) continue;
    text += outcome == Outcome::kNone
                ? "\nThe worst rows\n"
                : fmt::format("\n{}: {} of {}\n", outcome_title(outcome), rows.size(), summary.rows);
    if (outcome == Outcome::kRight || outcome == Outcome::kStillRight || outcome == Outcome::kUnchanged) continue;
    for (std::size_t i = 0; i < std::min(rows.size(), kRowsPerOutcome); ++i) {
      text += row_text(summary, evaluation.rows[rows[i]], outcome);
    }
  }
  return text;
}

std::string forgetting_text(const Summary& summary) {
  std::string text = "\nForgetting\n" + paragraph(describe_forgetting(summary), "  ");
  for (const ForgettingRow& row : most_changed_answers(*summary.forgetting, 2)) {
    text +=
        "  " + one_line(row.prompt, kColumns - 2) + "\n" + field("Base", row.base_answer) + field("Tuned", row.answer);
  }
  return text;
}

}  // namespace

std::string text_report(const Summary& summary, const Evaluation& evaluation) {
  const Headline lead = headline(summary);
  std::string text = paragraph(lead.title) + paragraph(lead.detail);
  for (const std::string& caveat : lead.caveats) text += paragraph(caveat, "- ");
  text += "\n" + paragraph(describe_subject(summary));
  if (!summary.scores.empty()) text += score_table(summary);
  if (summary.confusion) text += class_tables(*summary.confusion);
  if (!summary.scores.empty()) text += rows_text(summary, evaluation);
  if (summary.info.shape != RowShape::kReferences) text += answers_text(evaluation);
  if (summary.forgetting) text += forgetting_text(summary);
  return text;
}

}  // namespace trainyard
