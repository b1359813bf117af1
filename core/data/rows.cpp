#include "data/rows.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/encoding.h"

namespace trainyard {
namespace {

constexpr std::string_view kBlank = " \t\n";
constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::int64_t kDeepestNesting = 100;  // Copying a JSON value recurses.

std::int64_t line_at(const RawRow& row, std::size_t offset) {
  return row.line + std::ranges::count(row.text.substr(0, offset), '\n');
}

struct Extent {
  std::size_t end = 0;  ///< At the comma or bracket that follows the value, or the end of the text.
  std::int64_t depth = 0;
};

/// Measures the JSON value that `text` begins with, by its quotes and brackets alone.
Extent measure_value(std::string_view text) {
  Extent extent;
  std::int64_t depth = 0;
  bool quoted = false;
  for (; extent.end < text.size(); ++extent.end) {
    const char letter = text[extent.end];
    if (quoted) {
      // A string cannot span lines, so one lost quote does not swallow the rows after it.
      quoted = letter != '"' && letter != '\n';
      if (letter == '\\' && extent.end + 1 < text.size()) ++extent.end;
    } else if (letter == '"') {
      quoted = true;
    } else if (letter == '[' || letter == '{') {
      extent.depth = std::max(extent.depth, ++depth);
    } else if (depth == 0 && (letter == ',' || letter == ']')) {
      break;
    } else if (depth > 0 && (letter == ']' || letter == '}')) {
      --depth;
    }
  }
  return extent;
}

std::vector<RawRow> split_lines(std::string_view text) {
  std::vector<RawRow> rows;
  for (std::int64_t line = 1; !text.empty(); ++line) {
    const std::string_view row = text.substr(0, text.find('\n'));
    if (row.find_first_not_of(kBlank) != kNowhere) rows.push_back({row, line});
    text.remove_prefix(std::min(row.size() + 1, text.size()));
  }
  return rows;
}

std::string_view trimmed(const RawRow& row) {
  return row.text.substr(0, row.text.find_last_not_of(kBlank) + 1).substr(row.text.find_first_not_of(kBlank));
}

/// From the first line that is not blank to the last.
RawRow whole_document(std::string_view text) {
  const std::size_t begin = text.rfind('\n', text.find_first_not_of(kBlank)) + 1;
  const std::size_t end = text.find('\n', text.find_last_not_of(kBlank));
  return {text.substr(0, end).substr(begin), line_at({text}, begin)};
}

std::vector<RawRow> split_array(const DataFile& file, std::string_view text) {
  RawRow rest{text};
  const auto skip = [&](std::size_t count) {
    const std::size_t next = std::min(rest.text.find_first_not_of(kBlank, count), rest.text.size());
    rest = {rest.text.substr(next), line_at(rest, next)};
  };
  std::vector<RawRow> rows;
  skip(text.find('[') + 1);
  while (!rest.text.starts_with(']')) {
    const std::size_t end = measure_value(rest.text).end;
    if (end == rest.text.size()) {
      throw FileError(
          file.path, rest.line,
          "The JSON array never ends: the file is cut short, or a quote or bracket is missing from here on.");
    }
    rows.push_back({rest.text.substr(0, end), rest.line});
    skip(rest.text[end] == ',' ? end + 1 : end);
  }
  skip(1);
  if (!rest.text.empty()) {
    throw FileError(file.path, rest.line,
                    "There is more after the end of the JSON array. Use one array of objects, or one object a line.");
  }
  return rows;
}

/// nlohmann's reason, without its prefix and without the text that it quotes, which may be long.
std::string syntax_reason(const Json::parse_error& error) {
  std::string_view reason = error.what();
  if (const std::size_t dash = reason.find(" - "); dash != kNowhere) reason.remove_prefix(dash + 3);
  return std::string(reason.substr(0, reason.find("; last read")));
}

/// The text around `offset`, on one line and in whole characters.
std::string excerpt(std::string_view text, std::size_t offset) {
  constexpr std::size_t kReach = 20;
  const auto continues = [&](std::size_t at) {
    return at < text.size() && (static_cast<unsigned char>(text[at]) >> 6U) == 2;
  };
  std::size_t begin = offset - std::min(offset, kReach);
  std::size_t end = offset + kReach;
  while (continues(begin)) ++begin;
  while (continues(end)) ++end;
  std::string part(text.substr(begin, end - begin));
  std::ranges::replace_if(part, [](unsigned char letter) { return letter < ' '; }, ' ');
  return "'" + part + "'";
}

Json parse_json(const DataFile& file, const RawRow& row) {
  if (measure_value(row.text).depth > kDeepestNesting) {
    throw FileError(file.path, row.line, fmt::format("The row is nested more than {} deep.", kDeepestNesting));
  }
  try {
    return Json::parse(row.text);
  } catch (const Json::parse_error& error) {
    const std::size_t offset = std::max<std::size_t>(error.byte, 1) - 1;
    throw FileError(
        file.path, line_at(row, offset),
        fmt::format("The row is not valid JSON near {}: {}.", excerpt(row.text, offset), syntax_reason(error)));
  } catch (const Json::out_of_range&) {
    throw FileError(file.path, row.line, "A number in this row is too large.");
  }
}

}  // namespace

std::vector<RawRow> split_rows(const DataFile& file, std::string_view text, Task task) {
  const std::size_t first = text.find_first_not_of(kBlank);
  if (first == kNowhere) return {};
  if (file.format == FileFormat::kText)
    return task == Task::kPretrain ? std::vector{whole_document(text)} : split_lines(text);

  // People give both layouts both names, so the content decides.
  const bool ends_as_array = text[text.find_last_not_of(kBlank)] == ']';
  if (text[first] == '[' && (file.format == FileFormat::kJson || ends_as_array)) return split_array(file, text);
  std::vector<RawRow> rows = split_lines(text);
  if (rows.size() > 1 && trimmed(rows[0]) == "{" && trimmed(rows[1]).starts_with('"')) {
    throw FileError(file.path, rows.front().line,
                    "This JSON object spreads over several lines. Use one object a line, or one array of objects.");
  }
  return rows;
}

Json parse_row(const DataFile& file, const RawRow& row) {
  if (const auto offset = find_invalid_utf8(row.text)) {
    throw FileError(file.path, line_at(row, *offset),
                    fmt::format("The byte 0x{:02X} is not valid UTF-8. Save the file as UTF-8.",
                                static_cast<unsigned char>(row.text[*offset])));
  }
  // The JSON parser would take it for the end of the row.
  if (const std::size_t offset = row.text.find('\0'); offset != kNowhere) {
    throw FileError(file.path, line_at(row, offset), "There is a zero byte here, so the file may be damaged.");
  }
  if (file.format == FileFormat::kText) return {{"text", row.text}};
  Json value = parse_json(file, row);
  if (!value.is_object()) {
    throw FileError(
        file.path, row.line,
        fmt::format(R"(The row is a JSON {}. It must be an object, such as {{"text": "..."}}.)", value.type_name()));
  }
  return value;
}

}  // namespace trainyard
