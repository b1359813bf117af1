#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/row_report.h"
#include "data/token_files.h"

namespace trainyard {

struct EncodedRow {
  Place place;
  std::vector<LabelledTokens> samples;  ///< Not yet cut to length. A chat may give several, the longest first.
  std::uint64_t hash = 0;               ///< Of the first one's ids.
  bool is_chat = false;
  bool is_set_aside = false;
  bool is_first_part = true;
  bool is_last_part = true;
  std::vector<std::string> unused_fields;  ///< With words in them.
  std::optional<RowNote> fault;
};

}  // namespace trainyard
