#pragma once

#include <set>
#include <vector>

#include "data/io/row_report.h"
#include "modalities/text/1_find_files.h"
#include "modalities/text/6_write_tokens.h"
#include "modalities/text/tokenized_row.h"
#include "recipe/choices.h"
#include "recipe/data_settings.h"

namespace trainyard {

/// Stage 5 of the text pipeline (see text_modality.h): turns tokenized rows into samples, in order. Long rows are
/// truncated or dropped. For pretrain, rows are concatenated and cut into windows instead.
class SampleMaker {
 public:
  /// `files` must outlive it.
  SampleMaker(const Recipe& recipe, const std::vector<DataFile>& files, const fs::path& folder);

  [[nodiscard]] RowReport& report() { return report_; }
  void add(const TokenizedRow& row);
  /// Returns the cache entry's metadata.
  Json finish();

 private:
  [[nodiscard]] RowNote note(RowLocation place) const { return {files_[place.file].path.string(), place.line}; }
  void add_samples(const TokenizedRow& row);
  void add_rated(const TokenizedRow& row);
  void add_prompt(const TokenizedRow& row);
  void add_to_windows(const TokenizedRow& row, const LabelledTokens& tokens);
  void report_unused_fields(const TokenizedRow& row);
  void close_window();
  void write(std::span<const Token> ids, std::span<const Token> labels, RowLocation place);
  void add_row(const TokenizedRow& row, bool continues, bool is_truncated);
  [[nodiscard]] bool is_long(const TokenizedRow& row) const;
  void track_largest_token(std::span<const Token> tokens, RowLocation place);

  const std::vector<DataFile>& files_;
  Task task_;
  DataSettings settings_;
  TokenWriter writer_;
  RowReport report_;
  std::vector<std::int64_t> source_sizes_;
  LabelledTokens window_;
  RowLocation window_place_;
  RowRecord document_;
  bool splits_rows_ = false;
  std::set<std::pair<std::int64_t, std::string>> noted_fields_;  ///< By file.
  Token largest_token_ = 0;
  RowLocation largest_token_place_;
};

}  // namespace trainyard
