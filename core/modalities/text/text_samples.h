#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/cache/cache_entry.h"
#include "data/origins.h"
#include "data/samples.h"
#include "modalities/text/6_write_tokens.h"
#include "recipe/choices.h"

namespace trainyard {

/// Tokenized samples, memory-mapped from the cache. An index out of range throws kNoSuchSample.
class TextSamples final : public Samples {
 public:
  /// `files` are the paths that RowLocation::file indexes.
  TextSamples(CacheEntry entry, std::vector<std::string> files);

  [[nodiscard]] const CacheEntry& entry() const { return entry_; }
  [[nodiscard]] RowKind kind() const { return kind_; }
  /// A pair's two sequences are concatenated here. example() tells them apart.
  [[nodiscard]] LabelledTokens sample(std::int64_t index) const;
  /// The length that data.max_length bounds: that of a pair's longer sequence.
  [[nodiscard]] std::int64_t longest_sequence(std::int64_t index) const;
  /// Requires rated replies.
  [[nodiscard]] bool is_good(std::int64_t index) const;
  [[nodiscard]] RowLocation place(std::int64_t index) const { return record(index).place; }
  [[nodiscard]] SampleOrigin origin_of(RowLocation place) const { return {files_.at(place.file), place.line}; }
  /// Whether the samples are windows of concatenated rows, as for pretraining.
  [[nodiscard]] bool has_windows() const { return kind_ == RowKind::kDocuments; }
  /// One record per sample, unless has_windows().
  [[nodiscard]] std::span<const RowRecord> rows() const { return entry_.array<RowRecord>(token_files::kRows); }
  /// The record of a sample's row. Requires that there are no windows.
  [[nodiscard]] const RowRecord& row(std::int64_t index) const {
    check(index);
    return rows()[index];
  }

  /// The largest token id in any sample, for checking pre-tokenized rows against the model's vocabulary.
  [[nodiscard]] Token largest_token() const { return entry_.metadata().at("largest_token"); }
  /// The first row that contains that id.
  [[nodiscard]] SampleOrigin largest_token_origin() const;

  [[nodiscard]] std::int64_t size() const override { return std::ssize(records_); }
  [[nodiscard]] std::int64_t length(std::int64_t index) const override { return std::ssize(part(ids_, index)); }
  [[nodiscard]] std::int64_t supervised_tokens(std::int64_t index) const override {
    return record(index).supervised_tokens;
  }
  [[nodiscard]] std::int64_t total_tokens() const override { return std::ssize(ids_); }
  [[nodiscard]] std::int64_t longest() const override { return entry_.metadata().at("longest"); }
  [[nodiscard]] std::string fingerprint() const override { return entry_.metadata().at("fingerprint"); }
  [[nodiscard]] std::string summary(const SampleTotals& totals) const override;
  [[nodiscard]] std::string prompt_text(std::int64_t index) const override { return text(index, 0); }
  [[nodiscard]] std::string reference_text(std::int64_t index) const override { return text(index, 1); }
  [[nodiscard]] Example example(std::int64_t index) const override;
  void append_to(MicroBatch& batch, std::int64_t index) const override;

 private:
  void check(std::int64_t index) const;
  [[nodiscard]] const SampleRecord& record(std::int64_t index) const;
  [[nodiscard]] std::span<const Token> part(std::span<const Token> all, std::int64_t index) const;
  [[nodiscard]] std::string text(std::int64_t index, std::int64_t which) const;

  CacheEntry entry_;
  std::vector<std::string> files_;
  RowKind kind_;
  std::span<const Token> ids_;
  std::span<const Token> labels_;
  std::span<const std::int64_t> starts_;
  std::span<const SampleRecord> records_;
  std::span<const std::int64_t> chosen_lengths_;
  std::span<const std::uint8_t> ratings_;
  std::span<const char> texts_;
  std::span<const std::int64_t> text_ends_;
};

}  // namespace trainyard
