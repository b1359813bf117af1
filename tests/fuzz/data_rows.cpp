// Fuzzes the path from a file's bytes to a row's example. The first byte selects the format and the block size.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "data/io/csv.h"
#include "modalities/text/3_row_to_example.h"
#include "modalities/text/document_parts.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Reads the row as a pair, a rated reply and a prompt.
void read_replies(const Json& row) {
  static const std::array kParsers = {ExampleParser(Recipe{.task = Task::kDpo}),
                                      ExampleParser(Recipe{.task = Task::kKto}, false),
                                      ExampleParser(Recipe{.task = Task::kGrpo})};
  for (const ExampleParser& parser : kParsers) {
    try {
      std::ignore = parser.kind_of(row);
      std::ignore = parser.read_prompt(row);
      std::ignore = parser.read(row);
    } catch (const InputError&) {
      continue;
    }
  }
}

void read(int choice, std::string_view bytes) {
  static const ExampleParser kParser({});
  static const DocumentParts kParts(TextFormat::load(std::nullopt, "auto"), 0);
  const std::size_t block_bytes = choice / 5 % 2 == 0 ? bytes.size() : 3;
  const Blocks blocks = [&](std::string& text) {
    const std::string_view block = bytes.substr(0, block_bytes);
    text += block;
    bytes.remove_prefix(block.size());
    return !block.empty();
  };
  const NoticeSink ignore = [](const std::string& /*notice*/) {};
  TextWindow window("file", decode_text("file", blocks, "auto"));

  std::int64_t line = 1;
  const RowSink sink = [&](RawRow row) {
    if (row.line < line) std::abort();
    line = row.line;
    try {
      check_row_text("file", row);
      if (row.is_part()) std::ignore = kParts.encode(row);
      Json fields = parse_row("file", std::move(row));
      read_replies(fields);
      std::ignore = kParser.read(std::move(fields));
    } catch (const InputError&) {
      return;
    }
  };
  switch (choice % 5) {
    case 0:
      read_csv_rows(window, {.is_field = [](const std::string& name) { return kParser.is_field(name); }}, sink, ignore);
      break;
    case 1:
      read_json_rows(window, FileFormat::kJsonLines, sink);
      break;
    case 2:
      read_json_rows(window, FileFormat::kJson, sink);
      break;
    case 3:
      read_lines(window, sink);
      break;
    default:
      kParts.read(window, sink);
  }
}

}  // namespace
}  // namespace trainyard

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    if (size > 0) trainyard::read(data[0], input.substr(1));
  } catch (const trainyard::InputError&) {
    return 0;
  }
  return 0;
}
