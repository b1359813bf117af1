#include <fmt/format.h>

#include <iostream>
#include <ranges>

#include "base/files.h"
#include "base/messages.h"
#include "commands.h"
#include "printing.h"
#include "recipe/recipe.h"
#include "run/logging/group_log.h"
#include "run/logging/sample_log.h"
#include "run/run_folder.h"

namespace trainyard::cli {
namespace {

std::string describe_origin(const SampleOrigin& origin) {
  return origin.line > 0 ? fmt::format("{}:{}", origin.file, origin.line) : origin.file;
}

Json origin_json(const SampleOrigin& origin) {
  return {{"file", origin.file}, {"line", origin.line > 0 ? Json(origin.line) : Json()}};
}

Json group_json(const CompletionGroup& group, bool with_text) {
  Json json = origin_json(group.origin);
  json["tied"] = group.is_tied();
  if (with_text) json.update({{"prompt", group.prompt}, {"reference", group.reference}});
  Json& completions = json["completions"] = Json::array();
  for (const SampledCompletion& one : group.completions) {
    Json scores = Json::object();
    for (std::size_t i = 0; i < std::min(one.scores.size(), group.score_names.size()); ++i) {
      scores[group.score_names[i]] = one.scores[i];
    }
    completions.push_back({{"reward", one.reward},
                           {"advantage", one.advantage},
                           {"scores", scores},
                           {"tokens", one.ids.size()},
                           {"truncated", one.is_cut}});
    if (with_text) completions.back()["text"] = one.text;
  }
  return json;
}

/// Texts are quoted, so that each takes one line and its control characters do not reach the terminal.
void print_completions(const CompletionGroup& group) {
  constexpr std::string_view kColumns = "{:>8}{:>11}{:>8}  {}\n";
  print_row("From", describe_origin(group.origin) + (group.is_tied() ? " (tied)" : ""));
  print_row("Prompt", json_line(group.prompt));
  if (!group.reference.empty()) print_row("Reference", json_line(group.reference));
  const bool has_parts = group.score_names.size() > 1;
  std::cout << fmt::format(
      kColumns, "Reward", "Advantage", "Tokens",
      has_parts ? fmt::format("[{}] Completion", fmt::join(group.score_names, ", ")) : "Completion");
  for (const SampledCompletion& one : group.completions) {
    const std::string parts = has_parts ? fmt::format("[{:.3g}] ", fmt::join(one.scores, ", ")) : "";
    std::cout << fmt::format(kColumns, fmt::format("{:.3f}", one.reward), fmt::format("{:+.3f}", one.advantage),
                             one.ids.size(), parts + json_line(one.text) + (one.is_cut ? " (truncated)" : ""));
  }
}

void print_rewards(const CompletionGroup& group) {
  std::vector<double> rewards(group.completions.size());
  std::ranges::transform(group.completions, rewards.begin(), &SampledCompletion::reward);
  std::cout << fmt::format("{}  rewards {:.3g}{}\n", describe_origin(group.origin), fmt::join(rewards, " "),
                           group.is_tied() ? " (tied)" : "");
}

void show_groups(const Arguments& arguments) {
  const std::vector<CompletionGroup> groups = read_step_groups(arguments.subject, arguments.step);
  if (arguments.json) {
    print_json_array(groups, [&](const CompletionGroup& group) { return group_json(group, arguments.details); });
    return;
  }
  for (const CompletionGroup& group : groups) {
    if (arguments.details && &group != &groups.front()) std::cout << "\n";
    arguments.details ? print_completions(group) : print_rewards(group);
  }
}

}  // namespace

void show_samples(const Arguments& arguments) {
  if (fs::exists(fs::path(arguments.subject) / run_files::kGroups)) {
    show_groups(arguments);
    return;
  }
  const std::vector<SampleScore> samples = read_step_samples(arguments.subject, arguments.step);
  std::vector<std::string> texts(samples.size());
  bool has_changed = false;
  try {
    if (arguments.details) texts = read_sample_texts(read_run_recipe(arguments.subject), arguments.step, samples);
  } catch (const DataChanged& change) {
    has_changed = true;
    print_notice(change.what());
  }
  if (arguments.json) {
    print_json_array(std::views::iota(std::size_t{0}, samples.size()), [&](std::size_t i) {
      const auto& [origin, tokens, loss, index] = samples[i];
      Json json = origin_json(origin);
      json.update({{"supervised_tokens", tokens}, {"loss", loss}});
      if (arguments.details) json.update({{"text", texts[i]}, {"data_changed", has_changed}});
      return json;
    });
    return;
  }
  constexpr std::string_view kColumns = "{:>10}{:>8}  {}\n";
  std::cout << fmt::format(kColumns, "Loss", "Tokens", "From");
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const auto& [origin, tokens, loss, index] = samples[i];
    std::cout << fmt::format(kColumns, loss_text(loss), tokens, describe_origin(origin));
    // Quoted, so that a row's control characters do not reach the terminal.
    if (arguments.details && !texts[i].empty()) std::cout << fmt::format(kColumns, "", "", json_line(texts[i]));
  }
}

}  // namespace trainyard::cli
