#include "data/order.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "base/random.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Returns element `place` of a permutation of [0, count) chosen by `key`. A Feistel network permutes a power of four,
/// with cycle walking for results beyond `count`. Saved runs depend on these exact values.
std::int64_t permute(std::int64_t place, std::int64_t count, RandomKey key) {
  constexpr int kRounds = 8;
  constexpr std::uint64_t kMinHalfBits = 4;  // Narrower networks favour some orders.
  const auto limit = static_cast<std::uint64_t>(count);
  const std::uint64_t half_bits = std::max<std::uint64_t>(kMinHalfBits, (std::bit_width(limit - 1) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;

  auto value = static_cast<std::uint64_t>(place);
  while (true) {
    std::uint64_t left = value >> half_bits;
    std::uint64_t right = value & mask;
    for (int round = 0; round < kRounds; ++round) {
      left ^= key.with(round).with(static_cast<std::int64_t>(right)).bits() & mask;
      std::swap(left, right);
    }
    value = (left << half_bits) | right;
    if (value < limit) return static_cast<std::int64_t>(value);
  }
}

/// The samples of a source with its shards shuffled, and each shard in its own order.
class ShuffledShards {
 public:
  ShuffledShards(const std::vector<std::int64_t>& shard_ends, const Source& source, RandomKey key) {
    const auto first = std::ranges::upper_bound(shard_ends, source.first);
    const std::int64_t count = std::ranges::upper_bound(shard_ends, source.first + source.size) - first;
    for (std::int64_t place = 0, total = 0; place < count; ++place) {
      const auto shard = first + permute(place, count, key);
      total += *shard - (shard == first ? source.first : *(shard - 1));
      place_ends_.push_back(total);
      sample_ends_.push_back(*shard);
    }
  }

  [[nodiscard]] std::int64_t at(std::int64_t place) const {
    const auto shard = std::ranges::upper_bound(place_ends_, place) - place_ends_.begin();
    return sample_ends_.at(shard) - (place_ends_[shard] - place);
  }

 private:
  std::vector<std::int64_t> place_ends_;
  std::vector<std::int64_t> sample_ends_;
};

/// Interleaves `total` positions evenly among the shares. Returns the share that gets `place`, and how many it got
/// before.
std::pair<std::size_t, std::int64_t> interleave(std::int64_t place, std::int64_t total,
                                                const std::vector<std::int64_t>& shares) {
  for (std::size_t number = 0;; ++number) {
    const auto got = [&](std::int64_t places) {
      return static_cast<std::int64_t>(__int128_t{places} * shares.at(number) / total);
    };
    if (got(place + 1) > got(place)) return {number, got(place)};
    place -= got(place);
    total -= shares[number];
  }
}

}  // namespace

std::vector<std::int64_t> epoch_shares(const std::vector<Source>& sources, const std::vector<double>& weights) {
  std::int64_t samples = 0;
  for (const Source& source : sources) samples += source.size;
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  // Rounding the running sum keeps the total exact and each share within one sample.
  std::vector<std::int64_t> shares;
  double sum = 0;
  std::int64_t given = 0;
  for (const double weight : weights) {
    sum += weight;
    given += shares.emplace_back(std::llround(sum / total * static_cast<double>(samples)) - given);
  }
  return shares;
}

SampleOrder::SampleOrder(const Dataset& dataset, const Recipe& recipe) : SampleOrder(dataset.size(), recipe) {
  sources_ = dataset.sources();
  shares_ = epoch_shares(sources_, recipe.data.weights);
  shard_ends_ = dataset.shard_ends();
}

SampleOrder::SampleOrder(std::int64_t samples, const Recipe& recipe)
    : window_(recipe.data.shuffle_window),
      samples_(samples),
      batch_size_(recipe.train.batch_size),
      epochs_(recipe.train.epochs),
      max_steps_(recipe.train.max_steps),
      seed_(recipe.train.seed),
      shuffle_(recipe.data.shuffle),
      drop_last_(recipe.data.drop_last) {}

std::int64_t SampleOrder::steps_left_in_epoch(std::int64_t samples_used) const {
  const std::int64_t left = std::max<std::int64_t>(samples_ - samples_used, 0);
  return (left / batch_size_) + (!drop_last_ && left % batch_size_ > 0 ? 1 : 0);
}

/// A source continues where the last epoch stopped, so that no sample repeats before all have been used.
std::int64_t SampleOrder::sample_in(std::int64_t slot, std::int64_t epoch) const {
  if (shares_.empty()) return slot;
  std::size_t number = 0;
  for (; slot >= shares_[number]; ++number) slot -= shares_[number];
  const Source& source = sources_[number];
  const std::int64_t drawn = ((epoch - 1) * shares_[number]) + slot;
  const RandomKey key =
      RandomKey(seed_).with("source").with(static_cast<std::int64_t>(number)).with(drawn / source.size);
  return source.first + (shuffle_ ? permute(drawn % source.size, source.size, key) : drawn % source.size);
}

/// With data.weights the sources are interleaved, so that each is still read one shard after another.
std::vector<std::int64_t> SampleOrder::samples_by_shard(std::int64_t begin, std::int64_t end,
                                                        std::int64_t epoch) const {
  const std::vector<Source> sources = shares_.empty() ? std::vector<Source>{{.size = samples_}} : sources_;
  const std::vector<std::int64_t> shares = shares_.empty() ? std::vector{samples_} : shares_;
  std::map<std::pair<std::size_t, std::int64_t>, ShuffledShards> passes;
  std::vector<std::int64_t> indices;
  for (std::int64_t place = begin; place < end; ++place) {
    const std::int64_t start = place - (place % window_);
    const RandomKey window_key = RandomKey(seed_).with("window").with(epoch).with(start);
    const auto [number, turn] =
        interleave(start + permute(place - start, std::min(window_, samples_ - start), window_key), samples_, shares);
    const Source& source = sources[number];
    const std::int64_t drawn = ((epoch - 1) * shares[number]) + turn;
    const std::int64_t pass = drawn / source.size;
    const RandomKey key = RandomKey(seed_).with("shards").with(static_cast<std::int64_t>(number)).with(pass);
    indices.push_back(
        passes.try_emplace({number, pass}, shard_ends_, source, key).first->second.at(drawn % source.size));
  }
  return indices;
}

std::optional<StepSamples> SampleOrder::next(const Position& position) const {
  if (position.step >= last_step(position)) return std::nullopt;
  const bool begins_epoch = steps_left_in_epoch(position.samples_used) == 0;
  const std::int64_t epoch = position.epoch + (begins_epoch ? 1 : 0);
  const std::int64_t begin = begins_epoch ? 0 : position.samples_used;
  const std::int64_t end = begin + std::min(batch_size_, samples_ - begin);

  StepSamples step{.ends_epoch = steps_left_in_epoch(end) == 0};
  if (shuffle_ && !shard_ends_.empty()) {
    step.indices = samples_by_shard(begin, end, epoch);
  } else {
    const RandomKey key = RandomKey(seed_).with("order").with(epoch);
    for (std::int64_t place = begin; place < end; ++place) {
      step.indices.push_back(sample_in(shuffle_ ? permute(place, samples_, key) : place, epoch));
    }
  }
  // Dropped samples count as used, so that a resume with a smaller batch does not reopen an epoch that has ended.
  step.after = {.step = position.step + 1,
                .updates = position.updates + 1,
                .epoch = epoch,
                .samples_used = step.ends_epoch ? samples_ : end};
  return step;
}

std::int64_t SampleOrder::last_step(const Position& position) const {
  if (position.epoch > epochs_) return position.step;
  const std::int64_t limit = max_steps_ > 0 ? max_steps_ : std::numeric_limits<std::int64_t>::max();
  const std::int64_t epoch_end = position.step + steps_left_in_epoch(position.samples_used);
  std::int64_t last = 0;
  if (__builtin_mul_overflow(epochs_ - position.epoch, steps_left_in_epoch(0), &last) ||
      __builtin_add_overflow(last, epoch_end, &last)) {
    last = limit;
  }
  return std::max(position.step, std::min(last, limit));
}

}  // namespace trainyard
