#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/io/row_report.h"
#include "modalities/common/rows.h"
#include "modalities/text/6_write_tokens.h"

namespace trainyard {

/// The output of stage 4 for one row, or for one part of a long document.
struct TokenizedRow {
  RowLocation place;
  /// Not yet truncated. A chat may yield several, its last reply first. A pair has its chosen and its rejected
  /// sequence.
  std::vector<LabelledTokens> samples;
  std::vector<bool> ratings;  ///< For preferences: whether each of `samples` is a good one.
  std::string prompt;         ///< With `reference`, for a row of prompts: as in RowContent.
  std::string reference;
  std::uint64_t hash = 0;  ///< The hash of the first sample's ids, or of both of a pair's.
  RowKeys keys;
  bool is_chat = false;
  bool is_excluded = false;  ///< By its own fields.
  bool is_listed = false;    ///< In data.exclude.
  bool is_first_part = true;
  bool is_last_part = true;
  std::vector<std::string> unused_fields;  ///< Unused fields that contain prose.
  std::optional<RowNote> error;
};

}  // namespace trainyard
