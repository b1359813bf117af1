#pragma once

#include <set>
#include <vector>

#include "data/data_files.h"
#include "data/encoded_row.h"
#include "data/row_report.h"
#include "data/token_files.h"
#include "recipe/choices.h"
#include "recipe/data_settings.h"

namespace trainyard {

/// Writes rows, in their order, as samples: cut or dropped for sft, joined and cut into windows for pretrain.
class SampleMaker {
 public:
  /// `files` must outlive it.
  SampleMaker(const Recipe& recipe, const std::vector<DataFile>& files, const fs::path& folder);

  [[nodiscard]] RowReport& report() { return report_; }
  void add(const EncodedRow& row);
  /// Returns the cache entry's facts.
  Json finish();

 private:
  [[nodiscard]] RowNote note(Place place) const { return {files_[place.file].path.string(), place.line}; }
  void add_samples(const EncodedRow& row);
  void add_to_windows(const EncodedRow& row, const LabelledTokens& tokens);
  void note_unused_fields(const EncodedRow& row);
  void close_window();
  void write(std::span<const Token> ids, std::span<const Token> labels, Place place);
  void note_largest(std::span<const Token> tokens, Place place);

  const std::vector<DataFile>& files_;
  Task task_;
  DataSettings settings_;
  TokenWriter writer_;
  RowReport report_;
  std::vector<std::int64_t> source_sizes_;
  LabelledTokens window_;
  Place window_place_;
  RowRecord document_;
  bool splits_rows_ = false;
  std::set<std::pair<std::int64_t, std::string>> noted_fields_;  ///< By file.
  Token largest_token_ = 0;
  Place largest_token_place_;
};

}  // namespace trainyard
