#include "data/row_texts.h"

#include <map>

#include "base/error.h"
#include "data/clips.h"
#include "data/file_rows.h"
#include "data/row_shapes.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

constexpr std::size_t kLongestText = 4000;

/// By file, then by line.
using Texts = std::map<std::string, std::map<std::int64_t, std::string>>;

/// Ends the reading of a file early.
struct AllFound : std::exception {};

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : json_line(value); }

/// "user: Hello" for a turn that holds no more than that, in OpenAI's or ShareGPT's words.
std::string turn_text(const Json& turn) {
  for (const auto& [who, what] : {std::pair("role", "content"), std::pair("from", "value")}) {
    if (turn.size() == 2 && turn.contains(who) && turn.contains(what))
      return plain(turn[who]) + ": " + plain(turn[what]);
  }
  return plain(turn);
}

std::string field_text(const std::string& name, const Json& value) {
  if (!value.is_array() || value.empty() || !value.front().is_object()) return name + ": " + plain(value);
  std::string text = name + ":";
  for (const Json& turn : value) text += "\n  " + turn_text(turn);
  return text;
}

std::string readable(const std::filesystem::path& file, const RawRow& row) {
  if (row.kind == RawRow::Kind::kText) return row.text;
  std::string text;
  try {
    const Json fields = parse_row(file, row);
    for (const auto& [name, value] : fields.items()) text += (text.empty() ? "" : "\n") + field_text(name, value);
  } catch (const InputError&) {
    return row.text;
  }
  return text;
}

void find_rows(const Recipe& recipe, Texts& texts) {
  const RowShapes shapes(recipe);
  const RowReading reading{
      .encoding = recipe.data.encoding,
      .csv = {parse_delimiter(recipe.data.delimiter), [&](const std::string& name) { return shapes.is_field(name); }}};
  std::vector<std::string> notices;
  for (const DataFile& file : find_data_files(recipe, "data.train", notices)) {
    const auto wanted = texts.find(file.path.string());
    if (wanted == texts.end()) continue;
    std::map<std::int64_t, std::string>& lines = wanted->second;
    const auto take = [&](const RawRow& row) {
      if (row.line > lines.rbegin()->first) throw AllFound();
      const auto line = lines.find(row.line);
      if (line == lines.end()) return;
      // A JSON array on one line gives all its rows the same place.
      line->second = line->second.empty() ? readable(file.path, row) : "(one of several rows on this line)";
    };
    try {
      read_file_rows(file, reading, take, [](const std::string&) {}, [](double) {});
    } catch (const AllFound&) {
      continue;
    }
  }
}

void find_transcripts(const Recipe& recipe, Texts& texts) {
  const Clips clips = Clips::open("data.train", recipe.data.train, {}, recipe.data.encoding);
  for (std::int64_t index = 0; index < clips.size(); ++index) {
    const Clip clip = clips.clip(index);
    const SampleOrigin origin = clip.origin();
    const auto file = texts.find(origin.file);
    if (file != texts.end() && file->second.contains(origin.line)) {
      file->second[origin.line] = clip.transcript.value_or("");
    }
  }
}

/// Does not cut inside a character.
std::string start_of(const std::string& text) {
  if (text.size() <= kLongestText) return text;
  std::size_t end = kLongestText;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80U) --end;
  return text.substr(0, end) + "…";
}

}  // namespace

std::vector<std::string> read_row_texts(const Recipe& recipe, const std::vector<SampleOrigin>& origins) {
  Texts texts;
  for (const SampleOrigin& origin : origins) texts[origin.file][origin.line].clear();
  if (recipe.task == Task::kSpeech) {
    find_transcripts(recipe, texts);
  } else if (recipe.task != Task::kImage) {
    find_rows(recipe, texts);
  }
  std::vector<std::string> result;
  result.reserve(origins.size());
  for (const SampleOrigin& origin : origins) result.push_back(start_of(texts[origin.file][origin.line]));
  return result;
}

}  // namespace trainyard
