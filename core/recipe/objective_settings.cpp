// The rows of the settings table for the `objective` section. table.h explains a row.

#include <fmt/format.h>

#include "base/error.h"
#include "recipe/table.h"

namespace trainyard::table {
namespace {

using enum SettingType;
using enum Task;

constexpr Condition kWithObjective = {"with task dpo, orpo, simpo, kto, distill or grpo",
                                      [](const Recipe& r) { return !is_supervised(r.task); }};
constexpr Condition kWithDpo = {"with task dpo", [](const Recipe& r) { return r.task == kDpo; }};
constexpr Condition kWithSigmoid = {"with task simpo, or dpo with the sigmoid loss", [](const Recipe& r) {
                                      return r.task == kSimpo ||
                                             (r.task == kDpo && r.objective.loss == PreferenceLoss::kSigmoid);
                                    }};
constexpr Condition kWithSftTerm = {"with task dpo or simpo",
                                    [](const Recipe& r) { return r.task == kDpo || r.task == kSimpo; }};
constexpr Condition kWithSimpo = {"with task simpo", [](const Recipe& r) { return r.task == kSimpo; }};
constexpr Condition kWithKto = {"with task kto", [](const Recipe& r) { return r.task == kKto; }};
constexpr Condition kWithDistill = {"with task distill", [](const Recipe& r) { return r.task == kDistill; }};
constexpr Condition kWithGrpo = {"with task grpo", [](const Recipe& r) { return r.task == kGrpo; }};
constexpr Condition kWithTemperature = {"with task distill or grpo",
                                        [](const Recipe& r) { return r.task == kDistill || r.task == kGrpo; }};

RuleDefault default_beta(const Recipe& recipe) {
  if (recipe.task == kDistill) return {0.5, "The Jensen-Shannon divergence, halfway between forward and reverse KL."};
  if (recipe.task == kGrpo) return {0.0, "No KL penalty, so no pass of the reference model."};
  return {0.1, "The usual value for preference training."};
}

void validate_rewards(const ObjectiveSettings& objective) {
  if (objective.rewards.empty()) {
    throw SettingError("objective.rewards",
                       "The task grpo needs at least one reward: exact, contains, number, json, rouge_l, "
                       "regex:PATTERN or command:PROGRAM.");
  }
  const std::vector<double>& weights = objective.reward_weights;
  if (weights.empty()) return;
  if (weights.size() != objective.rewards.size()) {
    throw SettingError("objective.reward_weights",
                       fmt::format("Give one weight for each of objective.rewards: {}, not {}.",
                                   objective.rewards.size(), weights.size()));
  }
  if (std::ranges::count(weights, 0) == std::ssize(weights)) {
    throw SettingError("objective.reward_weights", "Every weight is 0, so there would be nothing to learn from.");
  }
}

}  // namespace

// clang-format off
void add_objective_section(Table& table) {
  table.add(+[](Recipe& r) -> auto& { return r.objective.teacher; }, {
      .key = "objective.teacher", .label = "Teacher",
      .help = "The model to learn from: a Hugging Face Hub name or a model folder. It must have the same tokenizer.",
      .keywords = {"teacher_model_name_or_path", "teacher_model", "knowledge distillation"},
      .type = kSource, .basic = true, .choices = {"none"}}, kWithDistill);
  table.add(+[](Recipe& r) -> auto& { return r.objective.rewards; }, {
      .key = "objective.rewards", .label = "Rewards",
      .help = "The scorers whose weighted sum is a completion's reward: exact, contains, number, json, rouge_l, "
              "regex:PATTERN or command:PROGRAM.",
      .keywords = {"reward_funcs", "reward function", "verifier"},
      .type = kTextList, .basic = true, .path_prefix = "command:"}, kWithGrpo);
  table.add(+[](Recipe& r) -> auto& { return r.objective.reward_weights; }, {
      .key = "objective.reward_weights", .label = "Reward weights",
      .help = "One weight for each reward. A negative weight is a penalty. The default is 1 for each.",
      .type = kNumberList, .range = {.min = -1e6, .max = 1e6}}, kWithGrpo);
  table.add(+[](Recipe& r) -> auto& { return r.objective.group_size; }, {
      .key = "objective.group_size", .label = "Group size",
      .help = "How many completions are sampled for each prompt, and compared with each other.",
      .keywords = {"num_generations", "rollouts"},
      .type = kInteger, .basic = true, .range = {.min = 2, .max = 1024}, .unit = "completions"}, kWithGrpo);
  table.add(+[](Recipe& r) -> auto& { return r.objective.max_new_tokens; }, {
      .key = "objective.max_new_tokens", .label = "Max completion length",
      .help = "In tokens. A completion that reaches this length is scored and trained on as it is.",
      .keywords = {"max_completion_length"},
      .type = kInteger, .basic = true, .range = {.min = 1, .max = 1e6}, .unit = "tokens"}, kWithGrpo);
  table.add(+[](Recipe& r) -> auto& { return r.objective.beta; }, {
      .key = "objective.beta", .label = "Beta",
      .help = "dpo, kto and simpo: the scale of the rewards. orpo: the weight of the odds-ratio term. distill: 0 is "
              "forward KL, 1 is reverse KL, and a value between is the generalized Jensen-Shannon divergence. grpo: the "
              "weight of the KL penalty. auto is 0.1, but 0.5 for distill and 0 for grpo.",
      .keywords = {"pref_beta", "KL coefficient", "kl_coef"},
      .type = kNumber, .basic = true, .range = {.min = 0, .max = 1000}, .automatic = "auto",
      .default_rule = default_beta}, kWithObjective);
  table.add(+[](Recipe& r) -> auto& { return r.objective.loss; }, {
      .key = "objective.loss", .label = "DPO loss",
      .help = "sigmoid is DPO's own loss. ipo pulls the margin per token towards 1 / (2 beta), and no further.",
      .keywords = {"loss_type", "pref_loss", "IPO"},
      .type = kChoice, .choices = {"sigmoid", "ipo"}}, kWithDpo);
  table.add(+[](Recipe& r) -> auto& { return r.objective.label_smoothing; }, {
      .key = "objective.label_smoothing", .label = "Label smoothing",
      .help = "The share of pairs that are assumed to be the wrong way round.",
      .keywords = {"dpo_label_smoothing", "cDPO"},
      .type = kNumber, .range = {.min = 0, .max = 0.5, .excludes_max = true}}, kWithSigmoid);
  table.add(+[](Recipe& r) -> auto& { return r.objective.sft_weight; }, {
      .key = "objective.sft_weight", .label = "SFT weight",
      .help = "The weight of an added SFT loss on the chosen replies, which keeps their probability from falling.",
      .keywords = {"pref_ftx", "rpo_alpha", "cpo_alpha", "loss_weights"},
      .type = kNumber, .range = {.min = 0, .max = 1000}}, kWithSftTerm);
  table.add(+[](Recipe& r) -> auto& { return r.objective.gamma; }, {
      .key = "objective.gamma", .label = "Target margin",
      .help = "The reward margin that SimPO asks for. It is not multiplied by beta.",
      .keywords = {"simpo_gamma"},
      .type = kNumber, .basic = true, .range = {.min = 0, .max = 1000}}, kWithSimpo);
  table.add(+[](Recipe& r) -> auto& { return r.objective.desirable_weight; }, {
      .key = "objective.desirable_weight", .label = "Weight of good replies",
      .help = "Multiplies the loss of the replies rated good. Raise it if they are much the rarer.",
      .keywords = {"kto_chosen_weight"},
      .type = kNumber, .range = {.min = 0, .max = 1000, .excludes_min = true}}, kWithKto);
  table.add(+[](Recipe& r) -> auto& { return r.objective.undesirable_weight; }, {
      .key = "objective.undesirable_weight", .label = "Weight of bad replies",
      .help = "Multiplies the loss of the replies rated bad. Raise it if they are much the rarer.",
      .keywords = {"kto_rejected_weight"},
      .type = kNumber, .range = {.min = 0, .max = 1000, .excludes_min = true}}, kWithKto);
  table.add(+[](Recipe& r) -> auto& { return r.objective.temperature; }, {
      .key = "objective.temperature", .label = "Temperature",
      .help = "Divides the logits. distill: those of both models. grpo: in sampling and in the loss.",
      .type = kNumber, .range = {.min = 0.01, .max = 100}}, kWithTemperature);
  table.add(+[](Recipe& r) -> auto& { return r.objective.decode_batch_size; }, {
      .key = "objective.decode_batch_size", .label = "Completions at once",
      .help = "How many completions each rank samples at once. auto is as many as fit in memory. It changes only speed "
              "and rounding.",
      .keywords = {"generation_batch_size", "max_num_seqs"},
      .type = kInteger, .range = {.min = 1, .max = 65536}, .unit = "completions", .automatic = "auto"}, kWithGrpo);
}
// clang-format on

void validate_objective(const Recipe& recipe) {
  const ObjectiveSettings& objective = recipe.objective;
  if (is_preference(recipe.task) && objective.beta == 0) {
    throw SettingError("objective.beta",
                       "With 0, the preferences would have no effect. Use a positive value, such as 0.1.");
  }
  if (recipe.task == kGrpo) validate_rewards(objective);
  if (recipe.task != kDistill) return;
  if (objective.teacher == "none") {
    throw SettingError("objective.teacher", "The task distill needs a teacher: a hub name or a model folder.");
  }
  if (objective.beta > 1) throw SettingError("objective.beta", "Use a value from 0 (forward KL) to 1 (reverse KL).");
}

}  // namespace trainyard::table
