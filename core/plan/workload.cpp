#include "plan/workload.h"

#include <algorithm>

#include "data/order.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Each rank's micro-batches, the largest first.
std::vector<std::vector<Load>> loads_by_rank(const std::vector<Load>& samples, const PackingLimits& limits) {
  std::vector<std::int64_t> lengths(samples.size());
  std::ranges::transform(samples, lengths.begin(), &Load::rows);
  std::vector<std::vector<Load>> by_rank;
  for (const RankShare& share : divide_step(lengths, limits)) {
    std::vector<Load>& loads = by_rank.emplace_back();
    for (const std::vector<std::size_t>& places : share) {
      Load& load = loads.emplace_back(Load{.samples = std::ssize(places)});
      for (const std::size_t place : places) {
        load.rows += samples[place].rows;
        load.loss_rows += samples[place].loss_rows;
        load.frames += samples[place].frames;
        load.squared_lengths += static_cast<double>(samples[place].rows * samples[place].rows);
      }
    }
    std::ranges::sort(loads, std::greater(), &Load::rows);
  }
  return by_rank;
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

Workload Workload::of(const Dataset& samples, const Recipe& recipe) {
  // Enough to include the heavy steps of a long run, and few enough to keep planning fast.
  constexpr std::int64_t kMaxSamples = 20'000;
  const SampleOrder order(samples, recipe);
  Workload workload{.steps = order.last_step(), .longest = {samples.longest(), samples.longest()}};
  Recipe one_epoch = recipe;
  one_epoch.train.epochs = 1;
  workload.has_second_epoch = SampleOrder(samples, one_epoch).last_step() < workload.steps;
  workload.held_bytes = samples.resident_bytes();

  std::int64_t seen = 0;
  for (auto step = order.next({}); step && seen < kMaxSamples; step = order.next(step->after)) {
    std::vector<Load>& loads = workload.first_steps.emplace_back();
    for (const std::int64_t index : step->indices) {
      loads.push_back({samples.length(index), samples.supervised_tokens(index), samples.frames(index)});
      workload.longest.frames = std::max(workload.longest.frames, loads.back().frames);
    }
    seen += std::ssize(loads);
  }
  return workload;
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

}  // namespace trainyard
