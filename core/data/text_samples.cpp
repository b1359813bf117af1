#include "data/text_samples.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.h"
#include "base/wording.h"

namespace trainyard {

std::int64_t count_supervised(std::span<const Token> labels) {
  if (labels.empty()) return 0;
  return std::ranges::count_if(labels.subspan(1), [](Token label) { return label != kNoLoss; });
}

void TextSamples::add(std::span<const Token> ids, std::span<const Token> labels) {
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  labels_.insert(labels_.end(), labels.begin(), labels.end());
  starts_.push_back(std::ssize(ids_));
  longest_ = std::max(longest_, std::ssize(ids));
  for (std::size_t i = 0; i < ids.size(); ++i) largest_token_ = std::max({largest_token_, ids[i], labels[i]});
}

LabelledTokens TextSamples::sample(std::int64_t index) const {
  const auto ids = part(ids_, index);
  const auto labels = part(labels_, index);
  return {.input_ids = {ids.begin(), ids.end()}, .labels = {labels.begin(), labels.end()}};
}

std::int64_t TextSamples::supervised_tokens(std::int64_t index) const { return count_supervised(part(labels_, index)); }

std::string TextSamples::fingerprint() const {
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(starts_)));
  hasher.add(std::as_bytes(std::span(ids_)));
  hasher.add(std::as_bytes(std::span(labels_)));
  return hasher.digest();
}

std::string TextSamples::summary() const {
  return fmt::format("{} samples, {} tokens, the longest {}", size(),
                     describe_count(static_cast<double>(total_tokens())), longest_);
}

void TextSamples::append_to(MicroBatch& batch, std::int64_t index) const {
  const auto ids = part(ids_, index);
  const auto labels = part(labels_, index);
  const std::int64_t start = std::ssize(batch.ids);
  for (std::int64_t position = 0; position < std::ssize(ids); ++position) {
    batch.ids.push_back(ids[position]);
    batch.positions.push_back(position);
    if (position == 0 || labels[position] == kNoLoss) continue;
    batch.loss_rows.push_back(start + position - 1);
    batch.targets.push_back(labels[position]);
    batch.loss_samples.push_back(std::ssize(batch.samples));
  }
}

std::span<const Token> TextSamples::part(std::span<const Token> all, std::int64_t index) const {
  const std::int64_t start = starts_.at(index);
  return all.subspan(start, starts_.at(index + 1) - start);
}

}  // namespace trainyard
