// The rows of the settings table for the `eval` section. table.h explains a row.

#include "recipe/table.h"

namespace trainyard::table {
namespace {

using enum SettingType;

constexpr Condition kWithRowsToAnswer = {"with validation rows that have prompts", [](const Recipe& r) {
                                           return kWithChats.holds(r) && kWithValidation.holds(r);
                                         }};
constexpr Condition kWithScorers = {"with eval.scorers or task grpo",
                                    [](const Recipe& r) { return !r.eval.scorers.empty() || r.task == Task::kGrpo; }};
constexpr Condition kWithForgetting = {"with a text task and eval.forgetting",
                                       [](const Recipe& r) { return kWithTextOnly.holds(r) && r.eval.forgetting; }};

}  // namespace

// clang-format off
void add_eval_section(Table& table) {
  table.add(+[](Recipe& r) -> auto& { return r.eval.scorers; }, {
      .key = "eval.scorers", .label = "Scorers",
      .help = "Score the model's answers to the validation rows, at step 0 and at each validation: exact, contains, "
              "number, json, rouge_l, regex:PATTERN or command:PROGRAM.",
      .keywords = {"compute_metrics", "predict_with_generate", "compute_accuracy", "metrics", "exact match", "ROUGE",
                   "evaluation"},
      .type = kTextList, .basic = true, .path_prefix = "command:"}, kWithRowsToAnswer);
  table.add(+[](Recipe& r) -> auto& { return r.eval.best; }, {
      .key = "eval.best", .label = "Best checkpoint by",
      .help = "The validation metric that selects the best checkpoint and drives early stopping: loss, accuracy, wer, "
              "cer, reward, reward_accuracy, reward_margin, teacher_kl or one of eval.scorers.",
      .keywords = {"metric_for_best_model", "load_best_model_at_end", "monitor"},
      .type = kText, .path_prefix = "command:"}, kWithValidation);
  table.add(+[](Recipe& r) -> auto& { return r.eval.rows; }, {
      .key = "eval.rows", .label = "Rows to answer",
      .help = "The maximum number of validation rows that the model answers for eval.scorers and for the verdict. "
              "They are drawn from all over the data, and are the same each time.",
      .keywords = {"max_eval_samples"},
      .type = kInteger, .range = kCountFromOne, .unit = "rows"}, kWithText);
  table.add(+[](Recipe& r) -> auto& { return r.eval.max_new_tokens; }, {
      .key = "eval.max_new_tokens", .label = "Max answer length",
      .help = "In tokens. auto is half as long again as the longest reference answer, and at least 32.",
      .keywords = {"generation_max_length"},
      .type = kInteger, .range = kCountFromOne, .unit = "tokens", .automatic = "auto"}, kWithText);
  table.add(+[](Recipe& r) -> auto& { return r.eval.timeout; }, {
      .key = "eval.timeout", .label = "Scorer timeout",
      .help = "In seconds. A command: scorer that prints no score for this long is ended, with an error.",
      .type = kInteger, .range = {.min = 1, .max = 1e6}, .unit = "seconds"}, kWithScorers);
  table.add(+[](Recipe& r) -> auto& { return r.eval.verdict; }, {
      .key = "eval.verdict", .label = "Verdict",
      .help = "Compares the trained model with the base model when the run finishes.",
      .keywords = {"do_eval", "baseline", "evaluation"},
      .type = kBool});
  table.add(+[](Recipe& r) -> auto& { return r.eval.forgetting; }, {
      .key = "eval.forgetting", .label = "Measure forgetting",
      .help = "A comparison with the base model also measures how far the model has moved on general prompts.",
      .keywords = {"catastrophic forgetting", "KL", "drift"},
      .type = kBool}, kWithTextOnly);
  table.add(+[](Recipe& r) -> auto& { return r.eval.general_prompts; }, {
      .key = "eval.general_prompts", .label = "General prompts",
      .help = "A data file of prompts, with or without replies, on which forgetting is measured. The default is a "
              "small built-in, model-written set.",
      .type = kPath}, kWithForgetting);
}
// clang-format on

}  // namespace trainyard::table
