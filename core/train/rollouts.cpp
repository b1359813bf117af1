#include "train/rollouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/activity.h"
#include "train/all_ranks.h"
#include "train/batches.h"

namespace trainyard {
namespace {

/// Returns a number for each completion, group after group.
template <typename Measure>
std::vector<double> each_completion(std::span<const CompletionGroup> groups, Measure measure) {
  std::vector<double> values;
  for (const CompletionGroup& group : groups) {
    for (const SampledCompletion& one : group.completions)
      values.push_back(static_cast<double>(std::invoke(measure, one)));
  }
  return values;
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// With Bessel's correction.
double deviation_of(const std::vector<double>& values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

void add_advantages(CompletionGroup& group) {
  if (group.is_tied()) return;
  constexpr double kEpsilon = 1e-4;
  const std::vector<double> rewards = each_completion({&group, 1}, &SampledCompletion::reward);
  const double mean = mean_of(rewards);
  const double deviation = deviation_of(rewards);
  for (SampledCompletion& one : group.completions) one.advantage = (one.reward - mean) / (deviation + kEpsilon);
}

std::vector<NamedValue> metrics_of(const std::vector<CompletionGroup>& groups, const ObjectiveSettings& settings) {
  const std::vector<double> rewards = each_completion(groups, &SampledCompletion::reward);
  const auto tied = static_cast<double>(std::ranges::count_if(groups, &CompletionGroup::is_tied));
  std::vector<NamedValue> metrics = {
      {"reward", mean_of(rewards)},
      {"reward_std", deviation_of(rewards)},
      {"completion_length",
       mean_of(each_completion(groups, [](const SampledCompletion& one) { return one.ids.size(); }))},
      {"truncated_completions", mean_of(each_completion(groups, &SampledCompletion::is_cut))},
      {"tied_groups", tied / static_cast<double>(groups.size())}};
  for (std::size_t i = 0; i < settings.rewards.size(); ++i) {
    const auto part = [&](const SampledCompletion& one) { return one.scores[i]; };
    metrics.push_back({settings.rewards[i], mean_of(each_completion(groups, part))});
  }
  return metrics;
}

Example example_of(Example prompt, const SampledCompletion& completion) {
  for (const Token token : completion.ids) prompt.sequences.front().append(token, true);
  prompt.columns[kAdvantageColumn] = {completion.advantage};
  return prompt;
}

}  // namespace

Rollouts::Rollouts(const StepContext& context)
    : context_(context), predictor_(context.executor, context.job.recipe, context.job.model) {}

ReadyStep Rollouts::prepare(Step& step, Split /*split*/) {
  context_.executor.timeline().enter(Phase::kGeneration);
  std::vector<CompletionGroup> groups = sample(step.samples);
  add_rewards(groups);
  std::ranges::for_each(groups, add_advantages);
  return repeat(step, groups);
}

std::vector<CompletionGroup> Rollouts::sample(const StepSamples& step) {
  const Recipe& recipe = context_.job.recipe;
  const Dataset& dataset = context_.job.train;
  const std::vector<Example> prompts = dataset.examples(step.indices);
  const auto size = static_cast<std::size_t>(recipe.objective.group_size);
  const auto request = [&](std::size_t i, GenerateOptions options) {
    options.sampling = {.temperature = recipe.objective.temperature,
                        .seed = static_cast<std::uint64_t>(recipe.train.seed),
                        .step = step.after.step,
                        .sample = static_cast<std::int64_t>(i)};
    return GenerateRequest{prompts[i / size].sequences.front().input_ids, std::move(options)};
  };
  std::vector<Reply> replies =
      predictor_.generate(prompts.size() * size, recipe.objective.max_new_tokens, "Sampling", request, size);

  std::vector<CompletionGroup> groups;
  groups.reserve(prompts.size());
  for (const std::int64_t index : step.indices) {
    groups.push_back({index, dataset.origin(index), dataset.prompt_text(index), dataset.reference_text(index)});
  }
  for (std::size_t i = 0; Reply& reply : replies) {
    // The model must also learn where to stop.
    if (reply.stop_token) reply.ids.push_back(*reply.stop_token);
    groups[i++ / size].completions.push_back(
        {std::move(reply.ids), std::move(reply.text), reply.finish_reason != FinishReason::kStop});
  }
  return groups;
}

void Rollouts::add_rewards(std::vector<CompletionGroup>& groups) const {
  const Recipe& recipe = context_.job.recipe;
  const auto score_all = [&](const std::function<void()>& on_tick) {
    std::vector<ScorerInput> answers;
    for (const CompletionGroup& group : groups) {
      for (const SampledCompletion& one : group.completions) {
        answers.push_back({group.prompt, group.reference, final_answer(one.text, group.reference, recipe)});
      }
    }
    const auto tick = [&] {
      // A slow reward program is not a hung GPU.
      record_progress();
      on_tick();
    };
    Json scores = Json::array();
    try {
      for (const std::string& name : recipe.objective.rewards) {
        scores.push_back(Scorer(name).score(answers, {std::chrono::seconds(recipe.eval.timeout), tick}));
      }
    } catch (const InputError& error) {
      throw SettingError("objective.rewards", error.what());
    }
    return scores;
  };
  const Json scores = wait_for_rank_zero(context_.executor.mesh().control, score_all);
  for (std::size_t place = 0; CompletionGroup& group : groups) {
    for (SampledCompletion& one : group.completions) {
      for (std::size_t i = 0; i < scores.size(); ++i) {
        one.reward += recipe.objective.reward_weight(i) * one.scores.emplace_back(scores[i][place].get<double>());
      }
      ++place;
    }
  }
}

ReadyStep Rollouts::repeat(Step& step, const std::vector<CompletionGroup>& groups) {
  Executor& executor = context_.executor;
  executor.timeline().enter(Phase::kForward);
  ReadyStep ready{.groups = groups, .metrics = metrics_of(groups, context_.job.recipe.objective)};
  const std::vector<Example> prompts = context_.job.train.examples(step.samples.indices);
  const bool has_other_losses =
      context_.objective.needs_reference() || executor.plan().model.decoder().balance_loss > 0;
  std::vector<Example> examples;
  std::int64_t tokens = 0;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    std::vector<SampledCompletion> completions = groups[i].completions;
    // Sorted neighbours share the longest prefixes.
    std::ranges::stable_sort(completions, {}, &SampledCompletion::ids);
    for (const SampledCompletion& one : completions) {
      ready.denominator += static_cast<double>(one.ids.size());
      tokens += prompts[i].tokens() + std::ssize(one.ids);
      // Without an advantage, a completion adds nothing to the loss or its gradient.
      if (!one.ids.empty() && (one.advantage != 0 || has_other_losses)) examples.push_back(example_of(prompts[i], one));
    }
  }
  step.packed = pack_examples(examples, executor.plan().packing, executor.mesh().data.rank());
  step.packed.samples = std::ssize(groups);
  step.packed.tokens = tokens;
  ready.batches = make_shared_batches(step.packed, executor);
  if (context_.objective.needs_reference()) add_token_reference(ready.batches);
  return ready;
}

void Rollouts::add_token_reference(std::vector<Batch>& batches) const {
  const auto keep = [&](const Head& head, const Tensors& inputs, const Batch& batch, std::size_t index) {
    const auto& language = dynamic_cast<const LanguageHead&>(head);
    const HeadWeights weights = language.weights().at_temperature(context_.job.recipe.objective.temperature);
    const Tensor hidden = language.hidden_states(inputs, batch);
    const std::int64_t chunk_rows = backend_of(hidden).logits_rows(weights.weight.value.size(0));
    batches[index].columns[kTokenReferenceColumn] =
        head_cross_entropy(hidden, weights, batch.targets, std::nullopt, chunk_rows).losses.to(at::kDouble).neg();
  };
  context_.reference.visit([&] { context_.executor.forward(batches, keep); });
}

std::string explain_ties(const std::vector<CompletionGroup>& last_step, std::int64_t tied_groups) {
  const std::vector<double> rewards = each_completion(last_step, &SampledCompletion::reward);
  const double cut = mean_of(each_completion(last_step, &SampledCompletion::is_cut));
  const char* advice =
      "The prompts may be too hard or too easy, or the rewards may not fit the answers. Try a reward "
      "that gives partial credit, a larger objective.group_size, or sft on a few examples first.";
  if (cut > 0.5) {
    advice =
        "Most completions were truncated. Raise objective.max_new_tokens, or check that the rewards fit the answers.";
  } else if (std::ranges::all_of(last_step, [](const CompletionGroup& group) {
               return std::ranges::count(group.completions, group.completions.front().ids, &SampledCompletion::ids) ==
                      std::ssize(group.completions);
             })) {
    advice = "Each prompt's completions were identical. Raise objective.temperature, or use harder prompts.";
  }
  return fmt::format(
      "The run cannot learn: in all {} groups so far, every completion got the same reward (a mean of {:.3g} in the "
      "last "
      "step), and GRPO learns only from differences within a group. {} The completions are in groups.jsonl.",
      tied_groups, mean_of(rewards), advice);
}

}  // namespace trainyard
