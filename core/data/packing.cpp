#include "data/packing.h"

#include <algorithm>
#include <exception>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/parallel_for.h"

namespace trainyard {
namespace {

/// A subset of a step's samples, as positions in the global batch.
struct Bin {
  std::vector<std::size_t> places;
  std::int64_t tokens = 0;

  void add(std::size_t place, std::int64_t length) {
    places.push_back(place);
    tokens += length;
  }
};

/// Assigns samples, longest first, to the rank with the fewest tokens. A cap on samples per rank avoids an extra
/// micro-batch on every rank.
std::vector<Bin> divide_among_ranks(const std::vector<std::int64_t>& lengths, const PackingLimits& limits) {
  std::int64_t max_samples = std::ssize(lengths);
  if (limits.samples > 0 && limits.samples < max_samples) {
    const std::int64_t per_round = limits.ranks * limits.samples;
    max_samples = (std::ssize(lengths) + per_round - 1) / per_round * limits.samples;
  }
  std::vector<std::size_t> places(lengths.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::size_t place) { return std::pair(-lengths[place], place); });

  std::vector<Bin> shares(limits.ranks);
  const auto load_of = [&](const Bin& share) {
    return std::pair(std::ssize(share.places) >= max_samples, share.tokens);
  };
  for (const std::size_t place : places) std::ranges::min_element(shares, {}, load_of)->add(place, lengths[place]);
  return shares;
}

/// First-fit decreasing. The largest micro-batch runs last, since its backward pass overlaps the gradient all-reduce.
std::vector<Bin> divide_share(const Bin& share, const std::vector<std::int64_t>& lengths, const PackingLimits& limits) {
  std::vector<Bin> bins;
  for (const std::size_t place : share.places) {
    const auto bin_with_room = std::ranges::find_if(bins, [&](const Bin& bin) {
      return (limits.samples == 0 || std::ssize(bin.places) < limits.samples) &&
             (limits.tokens == 0 || bin.tokens + lengths[place] <= limits.tokens);
    });
    (bin_with_room == bins.end() ? bins.emplace_back() : *bin_with_room).add(place, lengths[place]);
  }
  std::ranges::sort(bins, {}, [](const Bin& bin) { return std::pair(bin.tokens, bin.places.front()); });
  return bins;
}

struct Slot {
  std::size_t batch = 0;
  std::int64_t index = 0;
};

void append(MicroBatch& batch, const MicroBatch& more) {
  for (const std::int64_t row : more.loss_rows) batch.loss_rows.push_back(std::ssize(batch.ids) + row);
  for (const std::int64_t sample : more.loss_samples) batch.loss_samples.push_back(std::ssize(batch.lengths) + sample);
  for (const auto list : {&MicroBatch::samples, &MicroBatch::lengths, &MicroBatch::ids, &MicroBatch::positions,
                          &MicroBatch::feature_rows, &MicroBatch::targets}) {
    (batch.*list).insert((batch.*list).end(), (more.*list).begin(), (more.*list).end());
  }
  batch.features.insert(batch.features.end(), more.features.begin(), more.features.end());
}

void decode_into(PackedStep& step, const Dataset& dataset, const std::vector<Slot>& slots) {
  constexpr int kMaxThreads = 4;  // Per rank, in addition to the compute threads.
  std::vector<MicroBatch> singles(slots.size());
  std::vector<std::exception_ptr> failures(slots.size());
  const auto decode = [&](std::size_t i) {
    try {
      dataset.append_to(singles[i], slots[i].index);
    } catch (...) {
      failures[i] = std::current_exception();
    }
  };
  parallel_for(slots.size(), decode, kMaxThreads);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    try {
      if (failures[i]) std::rethrow_exception(failures[i]);
      append(step.micro_batches[slots[i].batch], std::exchange(singles[i], {}));
    } catch (const SettingError&) {
      throw;  // Not specific to this sample.
    } catch (const InputError& error) {
      step.failed.push_back({slots[i].index, error.what()});
    }
  }
}

/// Returns the rank's share after as many empty micro-batches as make all ranks' counts equal.
RankShare padded_share(const std::vector<std::int64_t>& lengths, const PackingLimits& limits, int rank) {
  std::vector<RankShare> shares = divide_step(lengths, limits);
  std::size_t count = 1;
  for (const RankShare& share : shares) count = std::max(count, share.size());
  RankShare& own = shares.at(rank);
  own.insert(own.begin(), count - own.size(), std::vector<std::size_t>());
  return std::move(own);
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
                     int rank, const std::set<std::int64_t>& left_out) {
  PackedStep step;
  std::vector<std::int64_t> lengths;
  for (const std::int64_t index : indices) {
    lengths.push_back(dataset.length(index));
    if (left_out.contains(index)) continue;
    ++step.samples;
    step.tokens += lengths.back();
    step.supervised_tokens += dataset.supervised_tokens(index);
  }

  const RankShare share = padded_share(lengths, limits, rank);
  step.micro_batches.resize(share.size());
  std::vector<Slot> slots;
  for (std::size_t batch = 0; batch < share.size(); ++batch) {
    for (const std::size_t place : share[batch]) {
      if (!left_out.contains(indices[place])) slots.push_back({batch, indices[place]});
    }
  }
  if (dataset.decodes()) {
    decode_into(step, dataset, slots);
  } else {
    for (const Slot& slot : slots) dataset.append_to(step.micro_batches[slot.batch], slot.index);
  }
  return step;
}

PackedStep pack_examples(std::span<const Example> examples, const PackingLimits& limits, int rank,
                         std::vector<std::size_t>* places) {
  PackedStep step{.samples = std::ssize(examples)};
  for (const Example& example : examples) {
    step.tokens += example.tokens();
    step.supervised_tokens += example.supervised_tokens();
  }
  // A run of neighbours must leave work for the other ranks.
  const std::int64_t run_tokens = std::min(limits.tokens, step.tokens / limits.ranks);
  std::vector<Bin> runs;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const std::int64_t tokens = examples[i].tokens();
    const bool joins = i > 0 && examples[i].index == examples[i - 1].index && runs.back().tokens + tokens <= run_tokens;
    (joins ? runs.back() : runs.emplace_back()).add(i, tokens);
  }
  std::vector<std::int64_t> lengths(runs.size());
  std::ranges::transform(runs, lengths.begin(), &Bin::tokens);
  for (const std::vector<std::size_t>& own : padded_share(lengths, limits, rank)) {
    MicroBatch& batch = step.micro_batches.emplace_back();
    for (const std::size_t run : own) {
      for (const std::size_t place : runs[run].places) {
        batch.append_example(examples[place]);
        batch.samples.push_back(examples[place].index);
        if (places != nullptr) places->push_back(place);
      }
    }
  }
  return step;
}

}  // namespace trainyard
