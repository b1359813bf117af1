#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "data/data_files.h"
#include "recipe/recipe.h"

namespace trainyard {

/// A row's part of its file's text.
struct RawRow {
  std::string_view text;
  std::int64_t line = 1;  ///< Where it begins.
};

/// Finds the rows without judging them. A text file is one document for pretraining, and otherwise a row a line.
/// Throws FileError where the rows cannot be told apart.
std::vector<RawRow> split_rows(const DataFile& file, std::string_view text, Task task);

/// The row as a JSON object; plain text becomes {"text": ...}. Throws FileError.
Json parse_row(const DataFile& file, const RawRow& row);

}  // namespace trainyard
