// The verdict in sentences.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "verdict/measures.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

/// Below this, an interval is too wide to rule much out.
constexpr std::int64_t kFewRows = 30;

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string baseline_name(const EvaluationInfo& info) {
  return info.baseline_is_base ? "the base model" : display_name(info.baseline);
}

std::string describe_score(const ScoreSummary& score, const std::string& rows) {
  const std::string& name = score.name;
  const std::string title = score_title(name);
  const std::string value = format_score(name, score.value.value);
  if (!std::isfinite(score.value.value)) return fmt::format("{} is not finite on {}.", title, rows);
  if (!score.difference || !std::isfinite(score.difference->value)) {
    return fmt::format("{} is {} on {} (95% interval {}).", title, value, rows, format_interval(name, score.value));
  }
  const Estimate& difference = *score.difference;
  if (score.is_against_chance) {
    return fmt::format("{} is {} on {}, where chance would give {}: {} (95% interval {}).", title, value, rows,
                       format_score(name, score.baseline->value), format_difference(name, difference.value),
                       format_interval(name, difference, true));
  }
  const std::string before = format_score(name, score.baseline->value);
  const std::string move = before == value
                               ? "stayed at " + value
                               : fmt::format("{} from {} to {}", difference.value > 0 ? "rose" : "fell", before, value);
  return fmt::format("{} {} on {}: {} (95% interval {}).", title, move, rows, format_difference(name, difference.value),
                     format_interval(name, difference, true));
}

std::string comparison_title(const ScoreSummary& main, const std::string& other) {
  if (main.change == Change::kBetter) return "Better than " + other;
  if (main.change == Change::kWorse) return "Worse than " + other;
  if (!std::isfinite(main.difference->value)) return "Cannot be compared with " + other;
  return main.rows < kMinRowsToTell ? "Too few rows to tell" : "No clear difference from " + other;
}

void add_row_caveats(const Summary& summary, std::vector<std::string>& caveats) {
  const ScoreSummary& main = summary.scores.front();
  if (summary.unseen) {
    const bool is_noise = summary.unseen->difference && summary.unseen->change == Change::kWithinNoise;
    caveats.push_back(fmt::format("{} of the {} rows {} also trained on, which flatters the scores. {}{}",
                                  summary.trained_on, summary.rows, summary.trained_on == 1 ? "was" : "were",
                                  describe_score(*summary.unseen, "the other " + count_of(summary.unseen->rows, "row")),
                                  is_noise ? " That is within the noise." : ""));
  } else if (summary.trained_on > 0) {
    caveats.push_back(fmt::format("{} also trained on, so the scores do not show how the model does on new data.",
                                  summary.trained_on == summary.rows ? "Every row was" : "Some rows were"));
  }
  if (main.rows < kFewRows) {
    caveats.push_back(fmt::format("Only {} {} scored, so the figures are uncertain. Evaluate on more rows to be sure.",
                                  count_of(main.rows, "row"), main.rows == 1 ? "was" : "were"));
  }
  if (main.difference.value_or(main.value).is_rough && main.rows > 1) {
    caveats.push_back(fmt::format("Every row {}, so the interval is only a rough guess.",
                                  main.difference ? "has the same difference" : "has the same score"));
  }
}

void add_cut_caveats(const Summary& summary, std::vector<std::string>& caveats) {
  if (summary.info.shape != RowShape::kReferences && summary.info.scorers.empty()) return;
  const auto add = [&](std::int64_t count, const std::string& whose) {
    if (count == 0) return;
    caveats.push_back(fmt::format("{} of {} {} cut off at the length limit ({}), and scored as far as {} got.",
                                  count_of(count, "answer"), whose, count == 1 ? "was" : "were",
                                  count_of(summary.info.max_new_tokens, "token"), count == 1 ? "it" : "they"));
  };
  add(summary.cut, "this model");
  // An answer that runs far past its reference would gain next to nothing in these scores by going on.
  const auto is_unaffected = [](const std::string& scorer) { return scorer == "exact" || scorer == "rouge_l"; };
  if (summary.cut == 0 && summary.scores.front().name == "exact" &&
      std::ranges::all_of(summary.info.scorers, is_unaffected))
    return;
  add(summary.baseline_cut, baseline_name(summary.info));
}

void add_loss_caveats(const Summary& summary, std::vector<std::string>& caveats) {
  const ScoreSummary& main = summary.scores.front();
  const ScoreSummary* loss = find_score(summary, reference_loss_name(summary.info));
  if (loss == nullptr) return;
  if (!std::isfinite(loss->value.value)) {
    caveats.emplace_back(
        "This model's loss is not finite. Its weights may have diverged, or overflow in this precision.");
  } else if (loss->baseline && !std::isfinite(loss->baseline->value)) {
    caveats.push_back(
        fmt::format("The loss of {} is not finite, so the losses cannot be compared.", baseline_name(summary.info)));
  } else if (!summary.info.losses_compare) {
    caveats.emplace_back("The two models have different tokenizers, so their losses cannot be compared.");
  } else if (main.name == "teacher_kl") {
    if (loss->change == Change::kWorse) {
      caveats.emplace_back("The loss on the references rose. The model learns the teacher's predictions, not them.");
    }
  } else if (loss->name == "loss" && main.difference && loss->change != Change::kWithinNoise &&
             loss->change != main.change) {
    if (loss->change == Change::kWorse) {
      caveats.emplace_back(
          "The loss got worse, though: the model finds the references less likely. It may be overfitting.");
    } else {
      caveats.push_back(
          fmt::format("The loss improved, though: the model finds the references more likely, but its "
                      "own answers {}.",
                      main.change == Change::kWorse ? "score worse" : "are not clearly better"));
    }
  }
}

/// What the rewards hide: they say how replies rank, but not whether the model would still write a good one.
void add_preference_caveats(const Summary& summary, std::vector<std::string>& caveats) {
  const ScoreSummary* margin = find_score(summary, "reward_margin");
  const ScoreSummary* chosen = find_score(summary, "chosen_loss");
  const ScoreSummary* rejected = find_score(summary, "rejected_loss");
  if (chosen == nullptr || rejected == nullptr) {
    caveats.push_back(fmt::format("Every reply is rated {}, so nothing shows whether the model tells good from bad.",
                                  chosen == nullptr ? "bad" : "good"));
  }
  if (margin != nullptr && margin->change == Change::kBetter && summary.scores.front().change != Change::kBetter) {
    caveats.emplace_back("The reward margin is better, though: on average, the chosen replies gained on the rejected.");
  }
  if (has_collapsed(summary) || chosen == nullptr || chosen->change != Change::kWorse) return;
  if (!std::isfinite(chosen->difference->value)) return;
  const bool both_fell = rejected != nullptr && rejected->difference && rejected->difference->value > 0;
  caveats.push_back(fmt::format(
      "{} became less likely: the loss on the chosen ones rose by {} nats per token. A small rise is usual in "
      "preference training, but read some answers.",
      both_fell ? "Both the chosen and the rejected replies" : "The chosen replies",
      format_score("loss", chosen->difference->value)));
}

/// Where the main score is not one of the answers' own, they can get worse while it improves.
void add_answer_caveats(const Summary& summary, std::vector<std::string>& caveats) {
  const ScoreSummary& main = summary.scores.front();
  if (main.change != Change::kBetter || std::ranges::count(summary.info.scorers, main.name) > 0) return;
  for (const std::string& name : summary.info.scorers) {
    const ScoreSummary* score = find_score(summary, name);
    if (score == nullptr || score->change != Change::kWorse) continue;
    caveats.push_back("The model's own answers got worse in one score, though. " +
                      describe_score(*score, count_of(score->rows, "row")));
  }
}

std::string describe_collapse(const Summary& summary) {
  const auto rise = [](const ScoreSummary& loss) {
    return fmt::format("from {} to {}", format_score("loss", loss.baseline->value),
                       format_score("loss", loss.value.value));
  };
  std::vector<std::string> rises;
  const ScoreSummary* chosen = find_score(summary, "chosen_loss");
  if (chosen != nullptr && chosen->change == Change::kWorse) rises.push_back(rise(*chosen) + " on the chosen replies");
  if (summary.forgetting && summary.forgetting->loss.change == Change::kWorse) {
    rises.push_back(rise(summary.forgetting->loss) + " on general prompts");
  }
  return fmt::format(
      " But the loss went {}, so the model may no longer write good answers. Try an earlier checkpoint, or train with "
      "a lower learning rate.",
      fmt::join(rises, " and "));
}

}  // namespace

Headline headline(const Summary& summary) {
  Headline text;
  if (summary.scores.empty()) {
    const bool is_validation = summary.info.data.empty() && summary.rows == 0;
    text.title = is_validation ? "No validation rows to score" : "Nothing to score";
    text.detail = is_validation ? "This run held out no rows, so nothing shows whether it got better. Evaluate it on a "
                                  "file that it was not trained on, or set a validation split and train again."
                                : "No row has a reference answer to compare with.";
  } else {
    const ScoreSummary& main = summary.scores.front();
    text.detail = describe_score(main, count_of(main.rows, summary.info.shape == RowShape::kPairs ? "pair" : "row"));
    if (has_collapsed(summary)) {
      text.change = Change::kWorse;
      text.title = "The model has collapsed";
      text.detail += describe_collapse(summary);
    } else if (main.difference) {
      text.change = main.change;
      text.title = comparison_title(main, baseline_name(summary.info));
      if (main.change == Change::kWithinNoise && std::isfinite(main.difference->value)) {
        text.detail += main.rows < kMinRowsToTell ? " With so few rows, any difference is within the noise."
                                                  : " The difference is within the noise.";
      }
    } else {
      text.title = fmt::format("{}: {}", score_title(main.name), format_score(main.name, main.value.value));
    }
    add_row_caveats(summary, text.caveats);
    add_loss_caveats(summary, text.caveats);
    if (summary.info.shape != RowShape::kReferences) add_preference_caveats(summary, text.caveats);
    add_answer_caveats(summary, text.caveats);
    add_cut_caveats(summary, text.caveats);
  }
  std::ranges::copy(summary.info.notices, std::back_inserter(text.caveats));
  return text;
}

std::string describe_forgetting(const Summary& summary) {
  if (!summary.forgetting) return "";
  const ForgettingSummary& forgetting = *summary.forgetting;
  const std::string& file = summary.info.general_prompts;
  const std::string prompts =
      file.empty() ? count_of(forgetting.prompts, "built-in, model-written general prompt")
                   : count_of(forgetting.prompts, "general prompt") + " from " + display_name("./" + file);
  const double kl = forgetting.kl.value;
  if (!std::isfinite(kl)) return fmt::format("On {}, the KL divergence from the base model is not finite.", prompts);
  const char* distance = kl < 0.02  ? "has barely moved"
                         : kl < 0.2 ? "has moved a little"
                         : kl < 1   ? "has moved clearly"
                                    : "has moved far";
  std::string text = fmt::format("On {}, the model {} from its base: KL {} nats per token (95% interval {}).", prompts,
                                 distance, format_score("kl", kl), format_interval("kl", forgetting.kl));
  const ScoreSummary& loss = forgetting.loss;
  if (!loss.difference || !std::isfinite(loss.difference->value)) return text;
  return text + fmt::format(" Its loss on them went from {} to {} ({}, 95% interval {}){}.",
                            format_score("loss", loss.baseline->value), format_score("loss", loss.value.value),
                            format_difference("loss", loss.difference->value),
                            format_interval("loss", *loss.difference, true),
                            loss.change == Change::kWithinNoise ? ", which is within the noise" : "");
}

}  // namespace trainyard
