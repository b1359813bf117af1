#include "modalities/text/find_row_kind.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "modalities/text/3_row_to_example.h"

namespace trainyard {

std::optional<RowKind> find_row_kind(const Recipe& recipe, const std::string& key) {
  constexpr std::int64_t kRowsCompared = 100;
  std::vector<std::string> notices;
  const std::vector<DataFile> files = find_data_files(recipe, key, notices);
  if (files.empty()) return std::nullopt;
  const DataFile& file = files.front();
  const ExampleParser parser(recipe);
  std::map<RowKind, std::int64_t> counts;
  std::int64_t rows = 0;
  read_rows_while(file.path, file.format, parser.read_options(), [&](RawRow raw) {
    try {
      const bool is_line = raw.kind == RawRow::Kind::kText;
      const std::optional<RowKind> kind =
          is_line ? RowKind::kDocuments : parser.kind_of(parse_row(file.path, std::move(raw)));
      if (kind) ++counts[*kind];
    } catch (const FileError&) {
      return ++rows < kRowsCompared;  // Loading reports it.
    }
    return ++rows < kRowsCompared;
  });
  if (counts.empty()) return std::nullopt;
  return std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
}

}  // namespace trainyard
