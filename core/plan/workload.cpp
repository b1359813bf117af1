#include "plan/workload.h"

#include <algorithm>
#include <limits>

#include "data/order.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

void add_sample(Load& sum, const Load& sample) {
  sum.rows += sample.rows;
  sum.loss_rows += sample.loss_rows;
  sum.frames += sample.frames;
  sum.samples += sample.samples;
  sum.squared_lengths += static_cast<double>(sample.rows * sample.rows) / static_cast<double>(sample.samples);
  sum.is_bound |= sample.is_bound;
}

/// Each rank's micro-batches, the largest first.
std::vector<std::vector<Load>> loads_by_rank(const std::vector<Load>& samples, const PackingLimits& limits) {
  std::vector<std::int64_t> lengths(samples.size());
  std::ranges::transform(samples, lengths.begin(), &Load::rows);
  std::vector<std::vector<Load>> by_rank;
  for (const RankShare& share : divide_step(lengths, limits)) {
    std::vector<Load>& loads = by_rank.emplace_back();
    for (const std::vector<std::size_t>& places : share) {
      Load& load = loads.emplace_back(Load{.samples = 0});
      for (const std::size_t place : places) add_sample(load, samples[place]);
    }
    std::ranges::sort(loads, std::greater(), &Load::rows);
  }
  return by_rank;
}

std::int64_t sequences_per_sample(Task task) { return row_kind(task) == RowKind::kPairs ? 2 : 1; }

/// A prompt with its longest possible completion.
Load completion_of(std::int64_t prompt, const Recipe& recipe, std::int64_t context) {
  const std::int64_t tokens = std::max<std::int64_t>(1, std::min(recipe.objective.max_new_tokens, context - prompt));
  return {.rows = prompt + tokens, .loss_rows = tokens, .is_bound = true};
}

Load load_of(const Dataset& dataset, std::int64_t index, Task task) {
  Load load{dataset.length(index), dataset.supervised_tokens(index), dataset.frames(index), sequences_per_sample(task)};
  if (task == Task::kOrpo) {
    // Its SFT term covers the chosen sequence's prompt.
    const Example pair = dataset.examples({&index, 1}).front();
    load.loss_rows = std::ssize(pair.sequences.front().input_ids) - 1 + count_targets(pair.sequences.back());
  }
  return load;
}

std::vector<Load> heaviest_validation_chunk(const Dataset& validation, const Recipe& recipe) {
  const std::int64_t stride = Workload::kValidationBatches * recipe.train.batch_size;
  std::vector<Load> heaviest;
  for (std::int64_t first = 0, most = 0; first < validation.size(); first += stride) {
    std::vector<Load> chunk;
    std::int64_t loss_rows = 0;
    for (std::int64_t index = first; index < std::min(first + stride, validation.size()); ++index) {
      loss_rows += chunk.emplace_back(load_of(validation, index, recipe.task)).loss_rows;
    }
    if (loss_rows > most) heaviest = std::move(chunk);
    most = std::max(most, loss_rows);
  }
  return heaviest;
}

void add_rollouts(Workload& workload, const Recipe& recipe, std::int64_t prompts, std::int64_t longest_prompt,
                  std::int64_t context) {
  workload.group_size = recipe.objective.group_size;
  workload.rollouts = {prompts * workload.group_size, longest_prompt, recipe.objective.max_new_tokens};
  workload.longest = completion_of(longest_prompt, recipe, context);
}

/// Loss rows only break ties.
std::pair<std::int64_t, std::int64_t> weight_of(const std::vector<Load>& loads, std::size_t in_flight) {
  std::pair<std::int64_t, std::int64_t> weight;
  for (std::size_t i = 0; i < std::min(in_flight, loads.size()); ++i) {
    weight = {weight.first + loads[i].rows, weight.second + loads[i].loss_rows};
  }
  return weight;
}

}  // namespace

Workload Workload::of(const Dataset& samples, const Dataset* validation, const Recipe& recipe, std::int64_t context) {
  // Enough to include the heavy steps of a long run, and few enough to keep planning fast.
  constexpr std::int64_t kMaxSamples = 20'000;
  const SampleOrder order(samples, recipe);
  Workload workload{.steps = order.last_step(),
                    .longest = {samples.longest(), samples.longest(), 0, sequences_per_sample(recipe.task)}};
  Recipe one_epoch = recipe;
  one_epoch.train.epochs = 1;
  workload.has_second_epoch = SampleOrder(samples, one_epoch).last_step() < workload.steps;
  workload.held_bytes = samples.resident_bytes();
  workload.extra_passes = count_extra_passes(recipe, samples.size(), workload.steps);
  if (recipe.task == Task::kGrpo) {
    add_rollouts(workload, recipe, std::min(recipe.train.batch_size, samples.size()), samples.longest(), context);
  }
  if (recipe.task == Task::kDistill && validation != nullptr) {
    workload.validation_chunk = heaviest_validation_chunk(*validation, recipe);
  }

  std::int64_t seen = 0;
  for (auto step = order.next({}); step && seen < kMaxSamples; step = order.next(step->after)) {
    std::vector<Load>& loads = workload.first_steps.emplace_back();
    for (const std::int64_t index : step->indices) {
      loads.insert(loads.end(), workload.group_size,
                   recipe.task == Task::kGrpo ? completion_of(samples.length(index), recipe, context)
                                              : load_of(samples, index, recipe.task));
      workload.longest.frames = std::max(workload.longest.frames, loads.back().frames);
    }
    seen += std::ssize(loads);
  }
  return workload;
}

Workload Workload::assumed(const Recipe& recipe, std::int64_t tokens) {
  // More samples would only slow the planner down.
  constexpr std::int64_t kMaxSamples = 256;
  const std::int64_t sequences = sequences_per_sample(recipe.task);
  const std::int64_t batch_size = recipe.train.batch_size;
  Workload workload{.steps = 1,
                    .longest = {sequences * tokens, sequences * tokens, 0, sequences},
                    .extra_passes = count_extra_passes(recipe, batch_size, 1)};
  if (recipe.task == Task::kGrpo) {
    add_rollouts(workload, recipe, batch_size, tokens, std::numeric_limits<std::int64_t>::max());
  }
  workload.first_steps = {std::vector(std::min(batch_size * workload.group_size, kMaxSamples), workload.longest)};
  return workload;
}

Load Workload::full_load(std::int64_t tokens) const {
  const std::int64_t rows = std::max(tokens, longest.rows);
  if (!longest.is_bound) return {rows, rows, 0, rows / mean_sample() * longest.samples};
  // Completions may be short, and then a micro-batch holds many.
  const std::int64_t shortest = longest.rows - longest.loss_rows + 1;
  return {.rows = rows, .loss_rows = rows, .samples = std::min(rollouts.prompts, rows / shortest), .is_bound = true};
}

std::int64_t Workload::mean_sample() const {
  std::int64_t rows = 0;
  std::int64_t samples = 0;
  for (const std::vector<Load>& step : first_steps) {
    for (const Load& sample : step) rows += sample.rows;
    samples += std::ssize(step);
  }
  return (rows + samples - 1) / samples;
}

std::vector<Load> Workload::heaviest_loads(const PackingLimits& limits, std::size_t in_flight) const {
  std::vector<Load> heaviest;
  for (const std::vector<Load>& samples : first_steps) {
    for (std::vector<Load>& loads : loads_by_rank(samples, limits)) {
      if (weight_of(loads, in_flight) > weight_of(heaviest, in_flight)) heaviest = std::move(loads);
    }
  }
  if (std::ssize(first_steps) < steps && heaviest.front().rows < longest.rows) heaviest.front() = longest;
  heaviest.resize(std::min(heaviest.size(), in_flight + 1));
  if (longest.is_bound && limits.tokens > 0) {
    // Shorter completions may fill a micro-batch better than the longest do.
    std::ranges::fill(heaviest, full_load(std::min(limits.tokens, rollouts.prompts * longest.rows)));
  }
  return heaviest;
}

std::vector<Load> Workload::loads_of_step(std::size_t step, const PackingLimits& limits) const {
  std::vector<Load> largest;
  for (const std::vector<Load>& loads : loads_by_rank(first_steps.at(step), limits)) {
    largest.resize(std::max(largest.size(), loads.size()));
    for (std::size_t i = 0; i < loads.size(); ++i) largest[i] = std::ranges::max(largest[i], loads[i], {}, &Load::rows);
  }
  std::ranges::reverse(largest);
  return largest;
}

Load largest_share(const std::vector<Load>& samples, const PackingLimits& limits) {
  Load largest{.samples = 0};
  for (const std::vector<Load>& loads : loads_by_rank(samples, limits)) {
    Load share{.samples = 0};
    for (const Load& load : loads) add_sample(share, load);
    if (share.loss_rows > largest.loss_rows) largest = share;
  }
  return largest;
}

double count_extra_passes(const Recipe& recipe, std::int64_t samples, std::int64_t steps) {
  if (recipe.task == Task::kGrpo) return recipe.objective.beta > 0 ? 1 : 0;
  if (recipe.task != Task::kDpo && recipe.task != Task::kKto) return 0;
  // The reference reads each sample once, however many epochs there are.
  const std::int64_t used = std::max(samples, steps * std::min(recipe.train.batch_size, samples));
  const double reference = static_cast<double>(samples) / static_cast<double>(used);
  // KTO's baseline takes both models over mismatched replies, which are new in each step.
  return reference + (recipe.task == Task::kKto ? 2 : 0);
}

}  // namespace trainyard
