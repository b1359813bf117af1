#include "data/io/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"

namespace trainyard {
namespace {

constexpr std::size_t kMaxColumns = 10'000;
constexpr std::size_t kMaxTitleRows = 50;
constexpr std::size_t kHeadBytes = 1U << 18U;

struct Dialect {
  char delimiter = ',';  ///< A newline for a one-column file, whose commas are text.
  bool spaced = false;   ///< A space after each delimiter is not part of the cell.
};

struct Record {
  std::vector<std::string> cells;
  std::size_t size = 0;  ///< In bytes, including the newline.
  std::string problem;
};

bool is_blank(const std::string& cell) { return cell.find_first_not_of(kBlank) == std::string::npos; }

bool is_separator(int letter, const Dialect& dialect) {
  return letter == dialect.delimiter || letter == '\n' || letter == TextWindow::kEnd;
}

/// Returns the offset of the separator after the cell. Empty if the quote is not closed where a cell ends.
std::optional<std::size_t> read_quoted(TextWindow& window, std::size_t opening, const Dialect& dialect,
                                       std::string& cell) {
  for (std::size_t from = opening + 1;;) {
    const std::size_t quote = window.find('"', from);
    if (window.at(quote) == TextWindow::kEnd) return std::nullopt;
    cell += window.text().substr(from, quote - from);
    if (window.at(quote + 1) != '"') {
      const std::size_t end = window.skip(" ", quote + 1);
      return is_separator(window.at(end), dialect) ? std::optional(end) : std::nullopt;
    }
    cell += '"';
    from = quote + 2;
  }
}

Record read_record(TextWindow& window, const Dialect& dialect) {
  Record record;
  const auto fail = [&](std::size_t offset, std::string problem) {
    return Record{.size = window.find('\n', offset) + 1, .problem = std::move(problem)};
  };
  for (std::size_t begin = 0;;) {
    if (record.cells.size() == kMaxColumns) {
      return fail(begin, fmt::format("The row has more than {} cells.", kMaxColumns));
    }
    if (dialect.spaced && begin > 0 && window.at(begin) == ' ') ++begin;
    std::string& cell = record.cells.emplace_back();
    std::optional<std::size_t> end;
    if (window.at(begin) == '"') {
      end = read_quoted(window, begin, dialect, cell);
      // Tab-separated files are often written with no quoting at all.
      if (!end && dialect.delimiter != '\t' && dialect.delimiter != '\n') {
        return fail(
            begin,
            fmt::format("Cell {} opens a quote that is not closed at its end. Inside quotes, write each quote twice.",
                        record.cells.size()));
      }
    }
    if (!end) {
      end = begin;
      while (!is_separator(window.at(*end), dialect)) ++*end;
      cell = window.text().substr(begin, *end - begin);
    }
    record.size = begin = *end + 1;
    if (window.at(*end) != dialect.delimiter || dialect.delimiter == '\n') return record;
  }
}

struct Header {
  Dialect dialect;
  std::vector<std::string> names;
  std::size_t begin = 0;
  std::size_t end = 0;
  std::int64_t fields = 0;  ///< How many of the names are recognized fields.
  std::int64_t filled = 0;
};

/// Returns the most likely header among the first rows of `head`, assuming this delimiter.
Header find_header(const std::string& head, char delimiter, const CsvOptions& options) {
  TextWindow window({}, [rest = head](std::string& text) mutable {
    text += rest;
    return !std::exchange(rest, {}).empty();
  });
  Header best;
  std::int64_t widest = 0;
  for (std::size_t row = 0, begin = 0; row <= kMaxTitleRows && begin < head.size(); ++row) {
    Record record = read_record(window, {delimiter, true});
    Header header{{delimiter}, std::move(record.cells), begin, begin + record.size};
    header.fields = std::ranges::count_if(header.names, options.is_field);
    header.filled = std::ssize(header.names) - std::ranges::count_if(header.names, is_blank);
    // Directly below an equally wide row, a lone "text" is more likely a value than a column name.
    if (header.fields == 1 && header.filled > 1 && header.filled <= widest) header.fields = 0;
    widest = header.filled == 0 ? 0 : std::max(widest, header.filled);
    window.drop(record.size);
    begin += record.size;
    if (header.fields > best.fields || (best.fields == 0 && header.filled > best.filled)) best = std::move(header);
  }
  return best;
}

/// Excel reads the delimiter from a first line such as "sep=;".
std::optional<char> take_declared_delimiter(TextWindow& window) {
  constexpr std::string_view kStart = "sep=";
  if (window.at(kStart.size() + 1) != '\n' || !window.text().starts_with(kStart)) return std::nullopt;
  const char delimiter = window.text()[kStart.size()];
  window.drop(kStart.size() + 2);
  return delimiter;
}

Header take_header(TextWindow& window, const CsvOptions& options, const NoticeSink& notice) {
  const std::optional<char> declared = take_declared_delimiter(window);
  const std::optional<char> known = options.delimiter ? options.delimiter : declared;
  window.drop_blank_lines();
  window.reach(kHeadBytes);
  const std::string head(window.text().substr(0, kHeadBytes));
  Header best;
  for (const char delimiter : known ? std::string(1, *known) : std::string(",;\t|")) {
    Header header = find_header(head, delimiter, options);
    const auto rank = [](const Header& one) { return std::pair(one.fields, one.names.size()); };
    if (rank(header) > rank(best)) best = std::move(header);
  }
  if (best.names.empty() && !head.empty()) {
    throw FileError(window.path(), window.line(), "There is no header. The first row must name the columns.");
  }
  const std::string line = head.substr(best.begin, best.end - best.begin);
  best.dialect.spaced = line.find(std::string{best.dialect.delimiter, ' '}) != std::string::npos;
  if (best.names.size() == 1 && !known) best.dialect.delimiter = '\n';
  window.drop(best.begin);
  if (best.begin > 0 && best.fields > 0) {
    notice(fmt::format("Line {} is the header. The lines above it are ignored.", window.line()));
  }
  window.drop(best.end - best.begin);
  return best;
}

struct Column {
  std::size_t index = 0;
  std::string name;
  bool keeps_empty = false;
};

/// Returns the columns to keep. By default they are the recognized fields, and a few others for error messages to list.
std::vector<Column> kept_columns(const TextWindow& window, const Header& header, const CsvOptions& options) {
  constexpr std::size_t kMaxOthers = 16;
  std::vector<Column> kept;
  std::set<std::string> taken;
  for (std::size_t column = 0; column < header.names.size(); ++column) {
    std::string name = header.names[column];
    const bool is_field = options.is_field(name);
    if (is_field && std::ranges::count(header.names, name) > 1) {
      throw FileError(window.path(), window.line() - 1, fmt::format("Two columns are named {}. Rename one.", name));
    }
    const bool is_named = !is_blank(name);
    if (!options.keeps_every_cell && !is_field && (kept.size() >= kMaxOthers || !is_named)) continue;
    if (!is_named || taken.contains(name)) name = fmt::format("{}_{}", is_named ? name : "column", column + 1);
    while (!taken.insert(name).second) name += '_';
    // Spreadsheets leave columns with neither a name nor values at the right.
    kept.push_back({column, std::move(name), options.keeps_every_cell && is_named});
  }
  return kept;
}

Json cells_of(Record& record, const std::vector<Column>& columns, const CsvOptions& options) {
  // The names are distinct, so they are appended without the linear lookup.
  Json::object_t cells;
  for (const Column& column : columns) {
    if (column.index >= record.cells.size()) break;
    std::string& cell = record.cells[column.index];
    if (!cell.empty() || column.keeps_empty) {
      cells.emplace_back(column.name, std::move(cell));
    } else if (!options.keeps_every_cell) {
      cells.emplace_back(column.name, nullptr);
    }
  }
  return cells;
}

/// Returns an error if the row has extra cells, since they may have shifted the others.
std::string check_cell_count(const Record& record, const Header& header) {
  const auto filled = [](const std::vector<std::string>& cells) {
    return std::ranges::distance(cells | std::views::reverse | std::views::drop_while(is_blank));
  };
  if (record.cells.size() <= header.names.size() || filled(record.cells) <= filled(header.names)) return {};
  const char delimiter = header.dialect.delimiter;
  return fmt::format(
      "The row has {} cells and the header {}. Put quotes around a cell that holds {}, or set data.delimiter.",
      record.cells.size(), header.names.size(), delimiter == '\t' ? "a tab" : fmt::format("'{}'", delimiter));
}

}  // namespace

std::optional<char> parse_delimiter(const std::string& setting) {
  static const std::map<std::string, char> kNames = {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"pipe", '|'}};
  if (setting == "auto") return std::nullopt;
  if (const auto named = kNames.find(setting); named != kNames.end()) return named->second;
  if (setting == "\\t" || setting == "\t") return '\t';
  if (setting.size() == 1 && setting != "\"" && std::ispunct(static_cast<unsigned char>(setting[0])) != 0) {
    return setting[0];
  }
  throw SettingError(
      "data.delimiter",
      fmt::format("'{}' is not a valid delimiter. Use auto, comma, semicolon, tab, pipe or one punctuation character.",
                  setting));
}

void read_csv_rows(TextWindow& window, const CsvOptions& options, const RowSink& sink, const NoticeSink& notice) {
  const Header header = take_header(window, options, notice);
  const std::vector<Column> columns = kept_columns(window, header, options);
  while (window.drop_blank_lines()) {
    Record record = read_record(window, header.dialect);
    RawRow row{RawRow::Kind::kCells, std::string(window.text().substr(0, record.size)), window.line()};
    window.drop(record.size);
    if (record.cells.size() == 1 && record.cells[0] == kFence) continue;
    if (record.problem.empty()) record.problem = check_cell_count(record, header);
    if (!record.problem.empty()) {
      sink({RawRow::Kind::kMalformed, record.problem, row.line});
      continue;
    }
    // Concatenated files repeat their header.
    if (std::ranges::all_of(record.cells, is_blank) || (record.cells == header.names && header.filled > 1)) continue;
    row.cells = cells_of(record, columns, options);
    sink(std::move(row));
  }
}

}  // namespace trainyard
