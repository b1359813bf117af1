#include "data/dataset.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

std::vector<Source> name_sources(const std::vector<fs::path>& paths, const std::vector<std::int64_t>& ends) {
  fs::path shared = paths.front().parent_path();
  for (const fs::path& path : paths) {
    const fs::path parent = path.parent_path();
    while (shared.has_relative_path() && std::ranges::mismatch(shared, parent).in1 != shared.end()) {
      shared = shared.parent_path();
    }
  }
  std::vector<Source> sources;
  for (const fs::path& path : paths) {
    const std::int64_t first = sources.empty() ? 0 : ends[sources.size() - 1];
    std::string name = path.lexically_relative(shared).string();
    if (std::ranges::count(sources, name, &Source::name) > 0) name += fmt::format(" ({})", sources.size() + 1);
    sources.push_back({name, first, ends[sources.size()] - first});
  }
  return sources;
}

}  // namespace

Dataset Dataset::load(const Recipe& recipe, Split split, const SampleLoader& loader, const ProgressSink& progress) {
  const std::string key = split == Split::kTrain ? "data.train" : "data.validation";
  const auto& sources = split == Split::kTrain ? recipe.data.train : recipe.data.validation;
  if (sources.empty()) throw SettingError(key, "Name a data file, a folder or a glob.");
  LoadedSamples loaded = loader.load(recipe, key, sources, progress);
  if (loaded.samples->size() == 0) {
    throw SettingError(key, fmt::format("No sample is left. {}", fmt::join(loaded.notices, " ")));
  }
  Dataset dataset;
  dataset.sources_ = name_sources(sources, loaded.source_ends);
  dataset.totals_ = {loaded.samples->size(), loaded.samples->total_tokens(), loaded.samples->longest()};
  dataset.loaded_ = std::make_shared<const LoadedSamples>(std::move(loaded));
  return dataset;
}

Dataset Dataset::part(Split split, double validation_fraction) const {
  if (!loaded_->row_starts.empty()) return part_by_rows(split, validation_fraction);
  Dataset result = *this;
  result.split_ = split;
  result.totals_ = {};
  std::int64_t held_tokens = 0;
  for (Source& source : result.sources_) {
    const HoldOut& hold_out = result.hold_outs_.emplace_back(source.size, validation_fraction);
    for (std::int64_t i = 0; i < hold_out.held(); ++i) held_tokens += length(source.first + hold_out.held_sample(i));
    source.first = result.totals_.samples;
    source.size = split == Split::kTrain ? hold_out.kept() : hold_out.held();
    result.totals_.samples += source.size;
  }
  result.totals_.tokens = split == Split::kTrain ? total_tokens() - held_tokens : held_tokens;
  for (std::int64_t i = 0; i < result.size() && result.longest() < longest(); ++i) {
    result.totals_.longest = std::max(result.longest(), result.length(i));
  }
  return result;
}

Dataset Dataset::part_by_rows(Split split, double validation_fraction) const {
  const std::vector<std::int64_t>& starts = loaded_->row_starts;
  const auto row_at = [&](std::int64_t sample) { return std::ranges::lower_bound(starts, sample) - starts.begin(); };
  Dataset result = *this;
  result.split_ = split;
  result.totals_ = {};
  std::vector<std::int64_t> stored;
  for (Source& source : result.sources_) {
    const std::int64_t first = row_at(source.first);
    const HoldOut& hold_out =
        result.hold_outs_.emplace_back(row_at(source.first + source.size) - first, validation_fraction);
    source.first = std::ssize(stored);
    for (std::int64_t i = 0; i < (split == Split::kTrain ? hold_out.kept() : hold_out.held()); ++i) {
      const std::int64_t row = first + (split == Split::kTrain ? hold_out.kept_sample(i) : hold_out.held_sample(i));
      for (std::int64_t sample = starts[row]; sample < starts[row + 1]; ++sample) stored.push_back(sample);
    }
    source.size = std::ssize(stored) - source.first;
  }
  for (const std::int64_t sample : stored) {
    result.totals_ = {result.size() + 1, result.total_tokens() + length(sample),
                      std::max(result.longest(), length(sample))};
  }
  result.stored_ = std::make_shared<const std::vector<std::int64_t>>(std::move(stored));
  return result;
}

Dataset Dataset::without(std::span<const std::int64_t> rows) const {
  if (rows.empty()) return *this;
  Dataset result = *this;
  result.totals_ = {};
  std::vector<std::int64_t> stored;
  bool is_left_out = false;
  for (Source& source : result.sources_) {
    const std::int64_t first = std::ssize(stored);
    for (std::int64_t index = source.first; index < source.first + source.size; ++index) {
      if (starts_row(index)) is_left_out = std::ranges::binary_search(rows, index);
      if (is_left_out) continue;
      stored.push_back(stored_index(index));
      result.totals_ = {result.size() + 1, result.total_tokens() + length(index),
                        std::max(result.longest(), length(index))};
    }
    source.first = first;
    source.size = std::ssize(stored) - first;
  }
  result.stored_ = std::make_shared<const std::vector<std::int64_t>>(std::move(stored));
  Hasher hasher;
  hasher.add(excluded_hash_);
  hasher.add(std::as_bytes(rows));
  result.excluded_hash_ = hasher.digest();
  LoadedSamples loaded = *loaded_;
  for (const std::int64_t row : rows) {
    SampleOrigin place = origin(row);
    loaded.report.excluded.add({std::move(place.file), place.line});
  }
  result.loaded_ = std::make_shared<const LoadedSamples>(std::move(loaded));
  return result;
}

bool Dataset::starts_row(std::int64_t index) const {
  return loaded_->row_starts.empty() || std::ranges::binary_search(loaded_->row_starts, stored_index(index));
}

std::vector<std::int64_t> Dataset::row_starts() const {
  std::vector<std::int64_t> starts;
  for (std::int64_t index = 0; index < size(); ++index) {
    if (starts_row(index)) starts.push_back(index);
  }
  return starts;
}

SampleOrigin Dataset::origin(std::int64_t index) const { return loaded_->origin(stored_index(index)); }

std::size_t Dataset::source_of(std::int64_t index) const {
  const auto ends_before = [&](const Source& source) { return source.first + source.size <= index; };
  return std::ranges::partition_point(sources_, ends_before) - sources_.begin();
}

std::vector<std::int64_t> Dataset::shard_ends() const {
  std::vector<std::int64_t> ends = samples().shard_ends();
  for (std::int64_t& end : ends) {
    // A part keeps the stored order, so binary search finds how many of its samples precede the shard's end.
    std::int64_t low = 0;
    for (std::int64_t high = size(); low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (stored_index(middle) < end) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    end = low;
  }
  return ends;
}

std::string Dataset::fingerprint() const {
  if (!is_part() && excluded_hash_.empty()) return samples().fingerprint();
  Hasher hasher;
  hasher.add(json_line({samples().fingerprint(), split_}));
  for (const HoldOut& hold_out : hold_outs_) hasher.add(json_line({hold_out.kept(), hold_out.held()}));
  hasher.add(excluded_hash_);
  return hasher.digest();
}

std::vector<std::string> Dataset::notices() const { return loaded_->notices; }

const RowReport& Dataset::report() const { return loaded_->report; }

void Dataset::append_to(MicroBatch& batch, std::int64_t index) const {
  samples().append_to(batch, stored_index(index));
  batch.samples.push_back(index);
}

std::vector<Example> Dataset::examples(std::span<const std::int64_t> indices) const {
  std::vector<Example> found;
  found.reserve(indices.size());
  for (const std::int64_t index : indices) found.emplace_back(samples().example(stored_index(index))).index = index;
  return found;
}

std::int64_t Dataset::stored_index(std::int64_t index) const {
  if (stored_) {
    if (index >= 0 && index < size()) return (*stored_)[index];
    throw TypedError(ErrorKind::kNoSuchSample, fmt::format("There is no sample {}.", index));
  }
  if (!is_part()) return index;
  const std::size_t source = source_of(index);
  const HoldOut& hold_out = hold_outs_.at(source);
  const std::int64_t own = index - sources_[source].first;
  const std::int64_t first = source == 0 ? 0 : loaded_->source_ends[source - 1];
  return first + (split_ == Split::kTrain ? hold_out.kept_sample(own) : hold_out.held_sample(own));
}

const Samples& Dataset::samples() const { return *loaded_->samples; }

}  // namespace trainyard
