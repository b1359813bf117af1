#pragma once

#include <map>
#include <string>
#include <vector>

#include "verdict/summary.h"

// What the terminal's report and the HTML page share.

namespace trainyard {

/// "tickets at step 30 against SmolLM2-135M, on 20 rows of test.csv". It has no local paths.
std::string describe_subject(const Summary& summary);

/// What the columns of the two models are called.
struct ModelTitles {
  std::string model;
  std::string baseline;
};
ModelTitles model_titles(const EvaluationInfo& info);

/// What a row's replies are called, and its row_reward_name() score.
struct ReplyTitles {
  std::string reference;
  std::string rejected;
  std::string reward;
};
ReplyTitles reply_titles(RowShape shape);

/// A row of preferences' margin or reward, after the baseline's if that has one: "-0.0312 to +1.2034".
std::string format_row_reward(RowShape shape, const RowResult& row);

/// At most `count` of the rows that have an answer, those whose answer changed first.
std::vector<std::size_t> answered_rows(const Evaluation& evaluation, std::size_t count);

/// The indices of the rows of each outcome. For preferences, the largest rewards either way come first. For a graded
/// score, the largest changes come first, or without a baseline the worst scores.
std::map<Outcome, std::vector<std::size_t>> rows_by_outcome(const Evaluation& evaluation);

/// The row's main score, or its loss per token, formatted. Empty if it has none.
std::string format_row_score(const std::string& name, const RowOutput& output);

/// "test.csv:12"
std::string row_place(const RowResult& row);

/// At most `count` of the general prompts whose answer changed, the highest KL first.
std::vector<ForgettingRow> most_changed_answers(const ForgettingSummary& forgetting, std::size_t count);

}  // namespace trainyard
