#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/encoding.h"
#include "base/json.h"
#include "data/data_files.h"
#include "data/text_window.h"

// Finding a file's rows without judging them. Readers throw FileError where the rows cannot be told apart.

namespace trainyard {

/// Stays around rows that were copied from a chat or a README.
constexpr std::string_view kFence = "```";

struct RawRow {
  enum class Kind : std::uint8_t {
    kJson,
    kText,
    kCells,
    kMalformed,  ///< `text` says why.
  };

  Kind kind = Kind::kJson;
  std::string text;
  std::int64_t line = 1;  ///< Where it begins. In Parquet and Arrow files, the row's number.
  Json cells;             ///< By their columns' names.

  // A long document comes in parts, cut as document_parts.h describes.
  std::size_t context_bytes = 0;  ///< How much of `text` repeats the end of the part before.
  bool continues = false;

  [[nodiscard]] bool is_part() const { return context_bytes > 0 || continues; }
};

using RowSink = std::function<void(RawRow)>;

/// Each line that is not blank.
void read_lines(TextWindow& window, const RowSink& sink);

/// One object a line, one array of objects, or indented objects one after another. People give all of them both names,
/// so the content decides.
void read_json_rows(TextWindow& window, FileFormat format, const RowSink& sink);

/// Throws FileError unless the row is whole UTF-8 text.
void check_row_text(const std::filesystem::path& file, const RawRow& row);

/// The row as a JSON object; plain text becomes {"text": ...}. Throws FileError.
Json parse_row(const std::filesystem::path& file, RawRow row);

}  // namespace trainyard
