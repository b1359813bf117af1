#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "text/text_format.h"

namespace trainyard {

/// How many of `labels` carry loss. The first never does, since nothing comes before it to predict it.
std::int64_t count_supervised(std::span<const Token> labels);

/// Samples end to end in flat arrays. An index out of range throws std::out_of_range.
class SampleStore {
 public:
  void add(std::span<const Token> ids, std::span<const Token> labels);

  [[nodiscard]] std::int64_t size() const { return std::ssize(starts_) - 1; }
  [[nodiscard]] std::span<const Token> ids(std::int64_t index) const { return part(ids_, index); }
  [[nodiscard]] std::span<const Token> labels(std::int64_t index) const { return part(labels_, index); }

  [[nodiscard]] std::int64_t total_tokens() const { return starts_.back(); }
  [[nodiscard]] std::int64_t longest() const { return longest_; }
  [[nodiscard]] Token largest_token() const { return largest_token_; }
  [[nodiscard]] std::string checksum() const;

 private:
  [[nodiscard]] std::span<const Token> part(std::span<const Token> all, std::int64_t index) const;

  std::vector<Token> ids_;
  std::vector<Token> labels_;
  std::vector<std::int64_t> starts_ = {0};
  std::int64_t longest_ = 0;
  Token largest_token_ = 0;
};

}  // namespace trainyard
