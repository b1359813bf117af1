#include "data/io/rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "data/io/row_json.h"

namespace trainyard {
namespace {

std::int64_t line_at(const RawRow& row, std::size_t offset) {
  return row.line + std::ranges::count(std::string_view(row.text).substr(0, offset), '\n');
}

/// A string cannot span lines, so one missing quote does not swallow the following rows.
std::size_t closing_quote(TextWindow& window, std::size_t opening) {
  for (std::size_t offset = opening + 1;; ++offset) {
    const int letter = window.at(offset);
    if (letter == '"' || letter == '\n' || letter == TextWindow::kEnd) return offset;
    if (letter == '\\') ++offset;
  }
}

/// Returns the length of the JSON value at the start of the window, up to the first of `ends` outside quotes and
/// brackets. Returns nothing if the text ends first.
std::optional<std::size_t> measure_value(TextWindow& window, std::string_view ends) {
  std::int64_t depth = 0;
  for (std::size_t offset = 0; window.reach(offset + 1); ++offset) {
    const char letter = window.text()[offset];
    if (letter == '"') {
      offset = closing_quote(window, offset);
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (depth == 0 && ends.find(letter) != std::string_view::npos) {
      return offset;
    } else if (depth > 0 && (letter == ']' || letter == '}')) {
      --depth;
    }
  }
  return std::nullopt;
}

void take(TextWindow& window, std::size_t size, RawRow::Kind kind, const RowSink& sink) {
  sink({kind, std::string(window.text().substr(0, size)), window.line()});
  window.drop(size);
}

/// Drops whitespace, comment lines and code fences, and returns the next byte.
int next_letter(TextWindow& window) {
  while (window.drop_blank_lines()) {
    window.drop(window.skip(kBlank));
    window.reach(kFence.size());
    if (!window.text().starts_with(kFence) && !window.text().starts_with("//")) return window.at(0);
    window.drop(window.find('\n'));
  }
  return TextWindow::kEnd;
}

void read_array(TextWindow& window, const RowSink& sink) {
  window.drop(1);
  while (next_letter(window) != ']') {
    const std::optional<std::size_t> size = measure_value(window, ",]");
    if (!size) {
      throw FileError(
          window.path(), window.line(),
          "The JSON array never ends: the file is truncated, or a quote or bracket is missing from here on.");
    }
    take(window, *size, RawRow::Kind::kJson, sink);
    if (window.at(0) == ',') window.drop(1);
  }
  window.drop(1);
  if (next_letter(window) != TextWindow::kEnd) {
    throw FileError(window.path(), window.line(),
                    "There is more after the end of the JSON array. Use one array of objects, or one object per line.");
  }
}

void read_indented_objects(TextWindow& window, const RowSink& sink) {
  while (next_letter(window) != TextWindow::kEnd) {
    const std::optional<std::size_t> size = measure_value(window, "\n");
    take(window, size.value_or(window.text().size()), RawRow::Kind::kJson, sink);
  }
}

/// Whether the first line is a complete list with more lines after it: that is a bad row, not an array of rows.
bool begins_with_a_list_row(TextWindow& window) {
  constexpr std::size_t kReach = 1U << 20U;
  window.reach(kReach);
  const std::string_view head = window.text().substr(0, kReach);
  const std::size_t end = head.find('\n');
  return head.find_first_not_of(kBlank, end) != std::string_view::npos &&
         head[head.find_last_not_of(kBlank, end)] == ']';
}

bool begins_with_an_indented_object(TextWindow& window) {
  if (window.at(0) != '{') return false;
  const std::size_t end = window.skip(" \t", 1);
  return window.at(end) == '\n' && window.at(window.skip(kBlank, end)) == '"';
}

}  // namespace

void read_lines(TextWindow& window, const RowSink& sink) {
  while (window.drop_blank_lines()) take(window, window.find('\n'), RawRow::Kind::kText, sink);
}

void read_json_rows(TextWindow& window, FileFormat format, const RowSink& sink) {
  if (next_letter(window) == '[' && (format == FileFormat::kJson || !begins_with_a_list_row(window))) {
    read_array(window, sink);
  } else if (begins_with_an_indented_object(window)) {
    read_indented_objects(window, sink);
  } else {
    while (next_letter(window) != TextWindow::kEnd) take(window, window.find('\n'), RawRow::Kind::kJson, sink);
  }
}

void check_row_text(const fs::path& file, const RawRow& row) {
  if (row.kind == RawRow::Kind::kMalformed) throw FileError(file, row.line, row.text);
  if (const auto offset = find_invalid_utf8(row.text)) {
    throw FileError(
        file, line_at(row, *offset),
        fmt::format("The byte 0x{:02X} is not valid UTF-8.", static_cast<unsigned char>(row.text[*offset])));
  }
  // The JSON parser would treat a NUL as the end of the row.
  if (const std::size_t offset = row.text.find('\0'); offset != std::string::npos) {
    throw FileError(file, line_at(row, offset), "There is a zero byte here, so the file may be damaged.");
  }
}

Json parse_row(const fs::path& file, RawRow row) {
  check_row_text(file, row);
  if (row.kind == RawRow::Kind::kText) return {{"text", std::move(row.text)}};
  if (row.kind == RawRow::Kind::kCells) return std::move(row.cells);
  Json value;
  try {
    value = parse_row_json(row.text, Decimals::kAsWritten);
  } catch (const JsonRowError& error) {
    throw FileError(file, line_at(row, error.offset()), fmt::format("The row {}", error.what()));
  }
  if (!value.is_object()) {
    throw FileError(
        file, row.line,
        fmt::format(R"(The row is a JSON {}. It must be an object, such as {{"text": "..."}}.)", value.type_name()));
  }
  return value;
}

}  // namespace trainyard
