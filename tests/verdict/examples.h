#pragma once

#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "verdict/evaluation.h"

namespace trainyard::testing {

/// A scored comparison by exact match on two labels. Each letter is a row: fixed, broken, still wrong or still right.
inline Evaluation comparison(const std::string& rows) {
  Evaluation evaluation{.info = {.model = "tickets",
                                 .step = 30,
                                 .baseline = "org/base",
                                 .baseline_is_base = true,
                                 .total_rows = std::ssize(rows),
                                 .kind = AnswerKind::kText,
                                 .scorers = {"exact"},
                                 .max_new_tokens = 32}};
  for (const char row : rows) {
    const auto index = std::ssize(evaluation.rows);
    const std::string label = index % 2 == 0 ? "billing" : "bug";
    const auto output = [&](bool is_right) {
      return RowOutput{.loss = (is_right ? 1.0 : 8.0) + static_cast<double>(index % 3) / 4,
                       .tokens = 4,
                       .prediction = is_right ? label : "no idea"};
    };
    evaluation.rows.push_back({.file = "test.csv",
                               .line = index + 2,
                               .prompt = "Ticket " + std::to_string(index),
                               .reference = label,
                               .sample = index,
                               .output = output(row == 'f' || row == 'r'),
                               .baseline = output(row == 'b' || row == 'r')});
  }
  score_rows(evaluation, {});
  return evaluation;
}

/// A dpo run at beta 0.5 against its base, under which every reply has 10 tokens and a loss of 20 nats. Each row gives
/// the log-ratios of its chosen and its rejected reply, and has no such reply where that is NaN, as in kto.
inline Evaluation preferences(const std::vector<std::pair<double, double>>& log_ratios) {
  const bool has_pairs = !std::isnan(log_ratios.front().first + log_ratios.front().second);
  Evaluation evaluation{.info = {.model = "polite",
                                 .step = 3,
                                 .baseline = "org/base",
                                 .baseline_is_base = true,
                                 .total_rows = std::ssize(log_ratios),
                                 .kind = AnswerKind::kText,
                                 .shape = has_pairs ? RowShape::kPairs : RowShape::kRatings,
                                 .beta = 0.5}};
  for (const auto& [chosen, rejected] : log_ratios) {
    const auto index = std::ssize(evaluation.rows);
    RowResult row{.file = "pairs.jsonl", .line = index + 1, .prompt = "Question " + std::to_string(index)};
    RowOutput start;
    if (!std::isnan(chosen)) {
      row.reference = "<b>Gladly.";
      start.loss = 20;
      row.output.loss = 20 - chosen;
      start.tokens = row.output.tokens = 10;
    }
    if (!std::isnan(rejected)) {
      row.rejected = "<i>No.";
      start.rejected_loss = 20;
      row.output.rejected_loss = 20 - rejected;
      start.rejected_tokens = row.output.rejected_tokens = 10;
    }
    row.baseline = row.start = start;
    evaluation.rows.push_back(std::move(row));
  }
  evaluation.rows.back().baseline->prediction = "Go away.";
  evaluation.rows.back().output.prediction = "Of course.";
  score_rows(evaluation, {});
  return evaluation;
}

/// 17 of the 20 pairs have a margin of 1, and the first three of -0.5. Each chosen reply loses `fall` nats, or one
/// more.
inline Evaluation pairs(double fall = 1) {
  std::vector<std::pair<double, double>> log_ratios;
  for (int i = 0; i < 20; ++i) {
    const double chosen = -fall - i % 2;
    log_ratios.emplace_back(chosen, chosen + (i < 3 ? 1 : -2));
  }
  return preferences(log_ratios);
}

}  // namespace trainyard::testing
