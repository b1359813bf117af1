#include "modalities/text/text_samples.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/format.h"

namespace trainyard {

TextSamples::TextSamples(CacheEntry entry, std::vector<std::string> files)
    : entry_(std::move(entry)),
      files_(std::move(files)),
      ids_(entry_.array<Token>(token_files::kIds)),
      labels_(entry_.array<Token>(token_files::kLabels)),
      starts_(entry_.array<std::int64_t>(token_files::kStarts)),
      records_(entry_.array<SampleRecord>(token_files::kSamples)) {
  if (labels_.empty()) labels_ = ids_;
}

LabelledTokens TextSamples::sample(std::int64_t index) const {
  const auto ids = part(ids_, index);
  const auto labels = part(labels_, index);
  return {.input_ids = {ids.begin(), ids.end()}, .labels = {labels.begin(), labels.end()}};
}

SampleOrigin TextSamples::largest_token_origin() const {
  const Json& place = entry_.metadata().at("largest_token_place");
  return origin_of({place.at(0), place.at(1)});
}

std::string TextSamples::summary(const SampleTotals& totals) const {
  return fmt::format("{} samples, {} tokens, the longest {}", totals.samples,
                     describe_count(static_cast<double>(totals.tokens)), totals.longest);
}

void TextSamples::append_to(MicroBatch& batch, std::int64_t index) const {
  batch.append_sequence(part(ids_, index), part(labels_, index));
}

void TextSamples::check(std::int64_t index) const {
  if (index < 0 || index >= size())
    throw TypedError(ErrorKind::kNoSuchSample, fmt::format("There is no sample {}.", index));
  // Each read maps 64 KiB around it, so a shuffled epoch would soon have the whole corpus resident.
  constexpr std::size_t kSmallBytes = 4 << 20;
  constexpr int kReadsBetweenDrops = 256;
  thread_local int reads = 0;
  if (ids_.size_bytes() < kSmallBytes || ++reads < kReadsBetweenDrops) return;
  reads = 0;
  for (const auto file :
       {std::as_bytes(ids_), std::as_bytes(labels_), std::as_bytes(starts_), std::as_bytes(records_)}) {
    drop_resident_pages(file);
  }
}

const SampleRecord& TextSamples::record(std::int64_t index) const {
  check(index);
  return records_[index];
}

std::span<const Token> TextSamples::part(std::span<const Token> all, std::int64_t index) const {
  check(index);
  return all.subspan(starts_[index], starts_[index + 1] - starts_[index]);
}

}  // namespace trainyard
