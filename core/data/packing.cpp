#include "data/packing.h"

#include <algorithm>
#include <numeric>

namespace trainyard {
namespace {

/// Some of a step's samples, by their places in the step.
struct Bin {
  std::vector<std::size_t> places;
  std::int64_t tokens = 0;

  void add(std::size_t place, std::int64_t length) {
    places.push_back(place);
    tokens += length;
  }
};

/// Longest first, each to the rank with the fewest tokens. No rank takes so many that the limit on samples would cost
/// everyone another micro-batch.
std::vector<Bin> divide_among_ranks(const std::vector<std::int64_t>& lengths, const PackingLimits& limits) {
  std::int64_t most_samples = std::ssize(lengths);
  if (limits.samples > 0 && limits.samples < most_samples) {
    const std::int64_t per_round = limits.ranks * limits.samples;
    most_samples = (std::ssize(lengths) + per_round - 1) / per_round * limits.samples;
  }
  std::vector<std::size_t> places(lengths.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::size_t place) { return std::pair(-lengths[place], place); });

  std::vector<Bin> shares(limits.ranks);
  const auto burden = [&](const Bin& share) {
    return std::pair(std::ssize(share.places) >= most_samples, share.tokens);
  };
  for (const std::size_t place : places) std::ranges::min_element(shares, {}, burden)->add(place, lengths[place]);
  return shares;
}

/// Longest first, each to the first micro-batch with room.
std::vector<Bin> divide_share(const Bin& share, const std::vector<std::int64_t>& lengths, const PackingLimits& limits) {
  std::vector<Bin> bins;
  for (const std::size_t place : share.places) {
    const auto roomy = std::ranges::find_if(bins, [&](const Bin& bin) {
      return (limits.samples == 0 || std::ssize(bin.places) < limits.samples) &&
             (limits.tokens == 0 || bin.tokens + lengths[place] <= limits.tokens);
    });
    (roomy == bins.end() ? bins.emplace_back() : *roomy).add(place, lengths[place]);
  }
  return bins;
}

void append(MicroBatch& batch, std::int64_t index, const LabelledTokens& sample) {
  const std::int64_t start = std::ssize(batch.ids);
  for (std::int64_t position = 0; position < std::ssize(sample.input_ids); ++position) {
    batch.ids.push_back(sample.input_ids[position]);
    batch.positions.push_back(position);
    if (position == 0 || sample.labels[position] == kNoLoss) continue;
    batch.loss_rows.push_back(start + position - 1);
    batch.targets.push_back(sample.labels[position]);
    batch.loss_samples.push_back(std::ssize(batch.samples));
  }
  batch.samples.push_back(index);
  batch.lengths.push_back(std::ssize(sample.input_ids));
}

}  // namespace

PackedStep pack_step(const Dataset& dataset, std::span<const std::int64_t> indices, const PackingLimits& limits,
                     int rank) {
  PackedStep step{.samples = std::ssize(indices)};
  std::vector<std::int64_t> lengths;
  for (const std::int64_t index : indices) {
    lengths.push_back(dataset.length(index));
    step.tokens += lengths.back();
    step.supervised_tokens += dataset.supervised_tokens(index);
  }

  std::vector<std::vector<Bin>> bins_by_rank;
  std::size_t count = 1;
  for (const Bin& share : divide_among_ranks(lengths, limits)) {
    bins_by_rank.push_back(divide_share(share, lengths, limits));
    count = std::max(count, bins_by_rank.back().size());
  }

  for (Bin& bin : bins_by_rank.at(rank)) {
    MicroBatch& batch = step.micro_batches.emplace_back();
    std::ranges::sort(bin.places);
    for (const std::size_t place : bin.places) append(batch, indices[place], dataset.sample(indices[place]));
  }
  step.micro_batches.resize(count);
  return step;
}

}  // namespace trainyard
