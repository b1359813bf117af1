#include "data/sample_store.h"

#include <algorithm>

#include "base/hash.h"

namespace trainyard {

std::int64_t count_supervised(std::span<const Token> labels) {
  if (labels.empty()) return 0;
  return std::ranges::count_if(labels.subspan(1), [](Token label) { return label != kNoLoss; });
}

void SampleStore::add(std::span<const Token> ids, std::span<const Token> labels) {
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  labels_.insert(labels_.end(), labels.begin(), labels.end());
  starts_.push_back(std::ssize(ids_));
  longest_ = std::max(longest_, std::ssize(ids));
  for (std::size_t i = 0; i < ids.size(); ++i) largest_token_ = std::max({largest_token_, ids[i], labels[i]});
}

std::string SampleStore::checksum() const {
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(starts_)));
  hasher.add(std::as_bytes(std::span(ids_)));
  hasher.add(std::as_bytes(std::span(labels_)));
  return hasher.digest();
}

std::span<const Token> SampleStore::part(std::span<const Token> all, std::int64_t index) const {
  const std::int64_t start = starts_.at(index);
  return all.subspan(start, starts_.at(index + 1) - start);
}

}  // namespace trainyard
