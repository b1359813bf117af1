#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/samples.h"
#include "text/text_format.h"

namespace trainyard {

/// How many of `labels` carry loss. The first never does, since nothing comes before it to predict it.
std::int64_t count_supervised(std::span<const Token> labels);

/// Tokenised samples end to end in flat arrays. An index out of range throws std::out_of_range.
class TextSamples final : public Samples {
 public:
  void add(std::span<const Token> ids, std::span<const Token> labels);

  [[nodiscard]] LabelledTokens sample(std::int64_t index) const;
  /// The largest token id in any sample, to hold ready `input_ids` to the model's vocabulary.
  [[nodiscard]] Token largest_token() const { return largest_token_; }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(starts_) - 1; }
  [[nodiscard]] std::int64_t length(std::int64_t index) const override { return std::ssize(part(ids_, index)); }
  [[nodiscard]] std::int64_t supervised_tokens(std::int64_t index) const override;
  [[nodiscard]] std::int64_t total_tokens() const override { return starts_.back(); }
  [[nodiscard]] std::int64_t longest() const override { return longest_; }
  [[nodiscard]] std::string fingerprint() const override;
  [[nodiscard]] std::string summary() const override;
  void append_to(MicroBatch& batch, std::int64_t index) const override;

 private:
  [[nodiscard]] std::span<const Token> part(std::span<const Token> all, std::int64_t index) const;

  std::vector<Token> ids_;
  std::vector<Token> labels_;
  std::vector<std::int64_t> starts_ = {0};
  std::int64_t longest_ = 0;
  Token largest_token_ = 0;
};

}  // namespace trainyard
