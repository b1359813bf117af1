#include "modalities/text/text_samples.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"

namespace trainyard {

TextSamples::TextSamples(CacheEntry entry, std::vector<std::string> files)
    : entry_(std::move(entry)),
      files_(std::move(files)),
      kind_(entry_.metadata().at("kind").get<RowKind>()),
      ids_(entry_.array<Token>(token_files::kIds)),
      labels_(entry_.array<Token>(token_files::kLabels)),
      starts_(entry_.array<std::int64_t>(token_files::kStarts)),
      records_(entry_.array<SampleRecord>(token_files::kSamples)),
      chosen_lengths_(entry_.array<std::int64_t>(token_files::kChosenLengths)),
      ratings_(entry_.array<std::uint8_t>(token_files::kRatings)),
      texts_(entry_.array<char>(token_files::kTexts)),
      text_ends_(entry_.array<std::int64_t>(token_files::kTextEnds)) {
  if (labels_.empty()) labels_ = ids_;
}

LabelledTokens TextSamples::sample(std::int64_t index) const {
  const auto ids = part(ids_, index);
  const auto labels = part(labels_, index);
  return {.input_ids = {ids.begin(), ids.end()}, .labels = {labels.begin(), labels.end()}};
}

Example TextSamples::example(std::int64_t index) const {
  const auto ids = part(ids_, index);
  const auto labels = part(labels_, index);
  Example example;
  const auto add = [&](std::int64_t begin, std::int64_t end) {
    example.sequences.push_back({.input_ids = {ids.begin() + begin, ids.begin() + end},
                                 .labels = {labels.begin() + begin, labels.begin() + end}});
  };
  const std::int64_t last = kind_ == RowKind::kPairs ? chosen_lengths_[index] : 0;
  if (last > 0) add(0, last);
  add(last, std::ssize(ids));
  if (kind_ == RowKind::kRatedReplies) example.columns[kLabelColumn] = {is_good(index) ? 1.0 : 0.0};
  return example;
}

std::int64_t TextSamples::longest_sequence(std::int64_t index) const {
  const std::int64_t total = length(index);
  return kind_ == RowKind::kPairs ? std::max(chosen_lengths_[index], total - chosen_lengths_[index]) : total;
}

bool TextSamples::is_good(std::int64_t index) const {
  check(index);
  return ratings_[index] != 0;
}

std::string TextSamples::text(std::int64_t index, std::int64_t which) const {
  if (kind_ != RowKind::kPrompts) return {};
  check(index);
  const std::int64_t place = 2 * index + which;
  return {texts_.begin() + (place == 0 ? 0 : text_ends_[place - 1]), texts_.begin() + text_ends_[place]};
}

SampleOrigin TextSamples::largest_token_origin() const {
  const Json& place = entry_.metadata().at("largest_token_place");
  return origin_of({place.at(0), place.at(1)});
}

std::string TextSamples::summary(const SampleTotals& totals) const {
  const char* noun = kind_ == RowKind::kPairs ? "pairs" : kind_ == RowKind::kPrompts ? "prompts" : "samples";
  return fmt::format("{} {}, {} tokens, the longest {}", totals.samples, noun,
                     describe_count(static_cast<double>(totals.tokens)), totals.longest);
}

void TextSamples::append_to(MicroBatch& batch, std::int64_t index) const {
  if (kind_ == RowKind::kPairs || kind_ == RowKind::kRatedReplies) {
    batch.append_example(example(index));
  } else {
    batch.append_sequence(part(ids_, index), part(labels_, index));
  }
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
  for (const auto file : {std::as_bytes(ids_), std::as_bytes(labels_), std::as_bytes(starts_), std::as_bytes(records_),
                          std::as_bytes(texts_)}) {
    if (!file.empty()) drop_resident_pages(file);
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
