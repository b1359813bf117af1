// The verdict as one HTML page with no script. Every text from outside this file goes through escaped().

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/encoding.h"
#include "scoring/one_line.h"
#include "text/unicode.h"
#include "verdict/report.h"
#include "verdict/report_parts.h"
#include "verdict/report_style.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

constexpr std::size_t kRowsPerOutcome = 200;
constexpr std::size_t kMaxTextBytes = 2000;
constexpr std::size_t kChangedAnswers = 5;
constexpr std::size_t kAnswersOfPreferences = 20;

std::string escaped(std::string_view text) {
  static const std::map<char32_t, std::string> entities = {{'&', "&amp;"},  {'<', "&lt;"},   {'>', "&gt;"},
                                                           {'"', "&quot;"}, {'\'', "&#39;"}, {'\r', ""},
                                                           {'\n', "\n"},    {'\t', "\t"}};
  std::string html;
  while (!text.empty()) {
    const auto [code, size] = text::first_character(text);
    text.remove_prefix(size);
    const auto entity = entities.find(code);
    html += entity != entities.end() ? entity->second : text::to_utf8(is_control(code) ? 0xFFFD : code);
  }
  return html;
}

/// Shortens each absolute path in a message to its last part. The folders of a path may have spaces in their names.
std::string without_paths(std::string text) {
  for (std::size_t at = text.find('/'); at != std::string::npos; at = text.find('/', at + 1)) {
    const bool starts_word = at == 0 || std::string_view(" \n'\"(:=").find(text[at - 1]) != std::string_view::npos;
    if (!starts_word || text[at + 1] == ' ' || text[at + 1] == '/') continue;
    const std::size_t end =
        std::min({text.find(" /", at), text.find(". ", at), text.find(", ", at), text.find('\n', at)});
    text.erase(at, text.rfind('/', end) + 1 - at);
  }
  return text;
}

std::string text_cell(std::string_view text, const std::string& note = "") {
  const std::string_view shown =
      text.size() > kMaxTextBytes ? text.substr(0, character_start(text, kMaxTextBytes)) : text;
  return fmt::format(R"(<td><div class="text">{}{}</div>{}</td>)", escaped(shown),
                     shown.size() < text.size() ? "…" : "", note.empty() ? "" : "<small>" + escaped(note) + "</small>");
}

const char* tone_of(Change change) {
  return change == Change::kBetter ? "good" : change == Change::kWorse ? "bad" : "unsure";
}

const char* tone_of(Outcome outcome) {
  using enum Outcome;
  if (outcome == kFixed || outcome == kRight || outcome == kImproved) return "good";
  if (outcome == kBroken || outcome == kWrong || outcome == kWorsened) return "bad";
  return outcome == kStillWrong ? "unsure" : "plain";
}

std::string tag(const char* tone, const std::string& title) {
  return title.empty() ? "" : fmt::format(R"(<span class="tag {}">{}</span>)", tone, title);
}

std::string table(const char* style, const std::string& head, const std::string& body) {
  return fmt::format(
      "<div class=\"scroll\"><table class=\"{}\">\n<thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody></table></div>\n",
      style, head, body);
}

std::string number_heading(const std::string& title) { return R"(<th class="number">)" + title + "</th>"; }

std::string estimate_cell(const std::string& name, const std::optional<Estimate>& estimate,
                          bool is_difference = false) {
  if (!estimate) return R"(<td class="number">–</td>)";
  return fmt::format(R"(<td class="number">{}<small>{}</small></td>)",
                     is_difference ? format_difference(name, estimate->value) : format_score(name, estimate->value),
                     format_interval(name, *estimate, is_difference));
}

/// Draws each model's value and interval on one scale.
std::string bars_cell(const ScoreSummary& score) {
  const Estimate other = score.baseline.value_or(score.value);
  const double left = std::min({0.0, score.value.low, other.low});
  const double right = std::max({1.0, score.value.high, other.high});
  const auto bar = [&](const Estimate& estimate, const char* style) -> std::string {
    if (!std::isfinite(estimate.value)) return "";
    const auto percent = [&](double value) { return (value - left) / (right - left) * 100; };
    return fmt::format(
        R"(<div class="bar {}"><span style="left:{:.1f}%;width:{:.1f}%"></span><i style="left:{:.1f}%"></i></div>)",
        style, percent(estimate.low), percent(estimate.high) - percent(estimate.low), percent(estimate.value));
  };
  return R"(<td class="bars" aria-hidden="true">)" + (score.baseline ? bar(other, "baseline") : "") +
         bar(score.value, "model") + "</td>";
}

std::string scores_section(const Summary& summary) {
  const ModelTitles titles = model_titles(summary.info);
  const bool compares =
      std::ranges::any_of(summary.scores, [](const auto& score) { return score.baseline.has_value(); });
  std::string head = "<th>Score</th><th></th>";
  head += compares ? number_heading(titles.baseline) + number_heading(titles.model) + number_heading("Difference") +
                         "<th></th>"
                   : number_heading("Value");
  std::string body;
  for (const ScoreSummary& score : summary.scores) {
    body += "<tr><th>" + escaped(score_title(score.name)) + "</th>" + bars_cell(score);
    if (score.is_against_chance) {
      body +=
          R"(<td class="number">)" + format_score(score.name, score.baseline->value) + "<small>by chance</small></td>";
    } else if (compares) {
      body += estimate_cell(score.name, score.baseline);
    }
    body += estimate_cell(score.name, score.value);
    if (compares) {
      body += estimate_cell(score.name, score.difference, true);
      body += R"(<td class="number">)" + tag(tone_of(score.change), change_title(score)) + "</td>";
    }
    body += "</tr>\n";
  }
  return fmt::format(
      "<section><h2>Scores</h2>\n{}<p class=\"note\">Under each figure is its 95% interval.{}</p></section>\n",
      table("scores", head, body), compares ? " Grey bars are the other model's. Differences are paired by row." : "");
}

std::string labels_section(const Confusion& confusion) {
  std::string scores;
  std::string head = "<th></th>";
  std::string matrix;
  for (std::size_t i = 0; i < confusion.classes.size(); ++i) {
    const ClassSummary& entry = confusion.classes[i];
    scores += fmt::format("<tr><th>{}. <bdi>{}</bdi></th><td class=\"number\">{}</td>{}{}</tr>\n", i + 1,
                          escaped(one_line(entry.label, 200)), entry.support,
                          estimate_cell("accuracy", entry.precision), estimate_cell("accuracy", entry.recall));
    head += fmt::format(R"(<th title="{}">{}</th>)", escaped(one_line(entry.label, 200)), i + 1);
    matrix += fmt::format("<tr><th>{}. <bdi>{}</bdi></th>", i + 1, escaped(one_line(entry.label, 40)));
    for (std::size_t j = 0; j < confusion.counts[i].size(); ++j) {
      const std::int64_t count = confusion.counts[i][j];
      const double share = static_cast<double>(count) / static_cast<double>(entry.support);
      matrix += count == 0 ? "<td>0</td>"
                           : fmt::format(R"(<td class="{}" style="--share:{:.2f}">{}</td>)", i == j ? "good" : "bad",
                                         0.12 + 0.33 * share, count);
    }
    matrix += "</tr>\n";
  }
  return "<section><h2>Labels</h2>\n" +
         table("labels",
               "<th>Label</th>" + number_heading("Rows") + number_heading("Precision") + number_heading("Recall"),
               scores) +
         "<h3>Confusion matrix</h3>\n" + table("matrix", head + "<th>Other</th>", matrix) +
         "<p class=\"note\">Each row is a reference, and each column a prediction. Other counts the answers that are "
         "none of the labels.</p></section>\n";
}

std::string forgetting_section(const Summary& summary) {
  std::string body;
  for (const ForgettingRow& row : most_changed_answers(*summary.forgetting, kChangedAnswers)) {
    const std::string kl = "KL " + format_score("kl", row.kl / static_cast<double>(row.tokens));
    body += "<tr>" + text_cell(row.prompt, kl) + text_cell(row.base_answer) + text_cell(row.answer) + "</tr>\n";
  }
  std::string html = "<section><h2>Forgetting</h2>\n<p>" + escaped(describe_forgetting(summary)) + "</p>\n";
  if (!body.empty()) {
    html +=
        "<h3>The answers that changed most</h3>\n" + table("texts", "<th>Prompt</th><th>Base</th><th>Tuned</th>", body);
  }
  return html + "</section>\n";
}

/// The columns that the rows have.
struct RowColumns {
  bool has_prompts = false;  ///< Otherwise the rows are plain texts.
  bool has_references = false;
  bool has_baseline = false;
};

/// `score` may be empty.
std::string answer_cell(const RowOutput& output, const std::string& score) {
  std::string note = format_row_score(score, output);
  if (!note.empty()) note = score_title(score) + " " + note;
  if (output.is_cut) note += note.empty() ? "Cut off" : ", cut off";
  return text_cell(output.prediction.value_or(""), note);
}

std::string answer_headings(const EvaluationInfo& info, bool has_baseline) {
  const ModelTitles titles = model_titles(info);
  return (has_baseline ? "<th>" + titles.baseline + "</th>" : "") + "<th>" + titles.model + "</th>";
}

/// The rows of preferences are listed with their replies, so their answers get a section of their own.
std::string answers_section(const Evaluation& evaluation) {
  const EvaluationInfo& info = evaluation.info;
  const std::string score = info.scorers.empty() ? "" : info.scorers.front();
  std::string body;
  for (const std::size_t i : answered_rows(evaluation, kAnswersOfPreferences)) {
    const RowResult& row = evaluation.rows[i];
    body += "<tr>" + text_cell(row.prompt) + (row.baseline ? answer_cell(*row.baseline, score) : "") +
            answer_cell(row.output, score) + "</tr>\n";
  }
  if (body.empty()) return "";
  const std::string head = "<th>Prompt</th>" + answer_headings(info, evaluation.rows.front().baseline.has_value());
  return "<section><h2>Answers</h2>\n" + table("texts", head, body) + "</section>\n";
}

std::string row_headings(const EvaluationInfo& info, RowColumns columns) {
  const std::string place = R"(<th class="place">Row</th>)";
  const ReplyTitles replies = reply_titles(info.shape);
  if (info.shape != RowShape::kReferences) {
    return fmt::format(R"({}<th>Prompt</th><th>{}</th><th>{}</th><th class="number reward">{}</th>)", place,
                       replies.reference, replies.rejected, replies.reward);
  }
  return place + (columns.has_prompts ? "<th>Prompt</th>" : "<th>Text</th>") +
         (columns.has_references ? "<th>Reference</th>" : "") + answer_headings(info, columns.has_baseline);
}

std::string row_html(const Summary& summary, const RowResult& row, Outcome outcome, RowColumns columns) {
  const EvaluationInfo& info = summary.info;
  // The prompt of a clip or an image is its name, which may be a path.
  const bool is_media = info.kind == AnswerKind::kTranscript || info.kind == AnswerKind::kClass;
  std::string html = fmt::format(R"(<tr class="{}"><td>{}<small>{}</small>{}</td>)", to_string(outcome),
                                 tag(tone_of(outcome), outcome_title(outcome)), escaped(row_place(row)),
                                 row.is_trained_on ? "<small>Trained on</small>" : "");
  html += text_cell(is_media ? display_name(row.prompt) : row.prompt);
  if (info.shape != RowShape::kReferences) {
    return html + text_cell(row.reference) + text_cell(row.rejected) + R"(<td class="number">)" +
           format_row_reward(info.shape, row) + "</td></tr>\n";
  }
  const std::string score = outcome >= Outcome::kImproved ? summary.scores.front().name : "";
  if (columns.has_references) html += text_cell(row.reference);
  if (columns.has_baseline) html += answer_cell(row.baseline.value_or(RowOutput()), score);
  return html + answer_cell(row.output, score) + "</tr>\n";
}

std::string filter(const std::string& id, const std::string& title, std::size_t count) {
  return fmt::format("<input type=\"radio\" name=\"outcome\" id=\"{0}\"{1}><label for=\"{0}\">{2} {3}</label>\n", id,
                     id == "all" ? " checked" : "", title, count);
}

std::string rows_section(const Summary& summary, const Evaluation& evaluation) {
  const auto& all = evaluation.rows;
  const bool has_references = std::ranges::any_of(all, [](const RowResult& row) { return !row.reference.empty(); });
  const RowColumns columns{has_references || !summary.info.rewards.empty(), has_references,
                           std::ranges::any_of(all, [](const RowResult& row) { return row.baseline.has_value(); })};
  std::string filters = summary.outcomes.empty() ? "" : filter("all", "All", all.size());
  std::string body;
  std::size_t shown = 0;
  for (const auto& [outcome, rows] : rows_by_outcome(evaluation)) {
    if (outcome != Outcome::kNone) filters += filter(to_string(outcome), outcome_title(outcome), rows.size());
    for (std::size_t i = 0; i < std::min(rows.size(), kRowsPerOutcome); ++i, ++shown) {
      body += row_html(summary, all[rows[i]], outcome, columns);
    }
  }
  std::string html = "<section class=\"rows\"><h2>Rows</h2>\n" + filters;
  if (shown < all.size()) {
    html += fmt::format(
        "<p class=\"note\">This page has {} of the {} rows: at most {} of each outcome. The "
        "evaluation's rows.jsonl has them all.</p>\n",
        shown, all.size(), kRowsPerOutcome);
  }
  return html + table("texts", row_headings(summary.info, columns), body) + "</section>\n";
}

std::string head_html(const Summary& summary, const Headline& lead) {
  std::string style(report_style());
  for (const auto& [outcome, count] : summary.outcomes) {
    style += fmt::format("#{0}:checked ~ .scroll tbody tr:not(.{0}) {{ display: none; }}\n", to_string(outcome));
  }
  return fmt::format(R"(<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}: {}</title>
<style>
{}</style>
</head>
)",
                     escaped(display_name(summary.info.model)), escaped(lead.title), style);
}

}  // namespace

std::string html_report(const Summary& summary, const Evaluation& evaluation) {
  const Headline lead = headline(summary);
  std::string html = "<!DOCTYPE html>\n<html lang=\"en\">\n" + head_html(summary, lead) + "<body><main>\n";
  html += fmt::format("<header class=\"{}\"><small>{}</small>\n<h1>{}</h1>\n<p>{}</p>\n",
                      lead.change ? tone_of(*lead.change) : "plain", escaped(describe_subject(summary)),
                      escaped(lead.title), escaped(lead.detail));
  std::string caveats;
  for (const std::string& caveat : lead.caveats) caveats += "<li>" + escaped(without_paths(caveat)) + "</li>\n";
  html += (caveats.empty() ? "" : "<ul>\n" + caveats + "</ul>") + "</header>\n";
  if (!summary.scores.empty()) html += scores_section(summary);
  if (summary.confusion) html += labels_section(*summary.confusion);
  if (summary.info.shape != RowShape::kReferences) html += answers_section(evaluation);
  if (summary.forgetting) html += forgetting_section(summary);
  if (!summary.scores.empty()) html += rows_section(summary, evaluation);
  const auto time = static_cast<std::time_t>(std::clamp(summary.info.time, 0.0, 1e11));
  return html +
         fmt::format("<footer>Evaluated with Trainyard on {:%Y-%m-%d at %H:%M} UTC</footer>\n</main></body>\n</html>\n",
                     fmt::gmtime(time));
}

}  // namespace trainyard
