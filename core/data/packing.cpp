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

}  // namespace

std::vector<RankShare> divide_step(const std::vector<std::int64_t>& lengths, const PackingLimits& limits) {
  std::vector<RankShare> shares;
  for (const Bin& of_rank : divide_among_ranks(lengths, limits)) {
    RankShare& share = shares.emplace_back();
    for (Bin& bin : divide_share(of_rank, lengths, limits)) {
      std::ranges::sort(bin.places);
      share.push_back(std::move(bin.places));
    }
  }
  return shares;
}

PackedStep pack_step(const Dataset& dataset, std::span<const std::int64_t> indices, const PackingLimits& limits,
                     int rank) {
  PackedStep step{.samples = std::ssize(indices)};
  std::vector<std::int64_t> lengths;
  for (const std::int64_t index : indices) {
    lengths.push_back(dataset.length(index));
    step.tokens += lengths.back();
    step.supervised_tokens += dataset.supervised_tokens(index);
  }

  const std::vector<RankShare> shares = divide_step(lengths, limits);
  for (const std::vector<std::size_t>& places : shares.at(rank)) {
    MicroBatch& batch = step.micro_batches.emplace_back();
    for (const std::size_t place : places) dataset.append_to(batch, indices[place]);
  }
  std::size_t count = 1;
  for (const RankShare& share : shares) count = std::max(count, share.size());
  step.micro_batches.resize(count);
  return step;
}

}  // namespace trainyard
