#include "modalities/speech/clips/clip_lists.h"

#include <fmt/format.h>

#include <array>
#include <span>

#include "base/encoding.h"
#include "base/error.h"
#include "data/io/byte_stream.h"
#include "data/io/text_window.h"
#include "modalities/speech/clips/clip_files.h"

namespace trainyard {
namespace {

constexpr std::array kKeys = {"key", "id"};
constexpr std::array kTranscripts = {"txt", "text", "transcript", "transcription", "sentence", "normalized_text"};

std::optional<std::string> first_text(const Json& object, std::span<const char* const> names) {
  for (const char* name : names) {
    const auto found = object.find(name);
    if (found == object.end() || found->is_null()) continue;
    if (found->is_number_integer()) return found->dump();
    if (!found->is_string()) throw InputError(fmt::format("\"{}\" must be text.", name));
    return found->get<std::string>();
  }
  return std::nullopt;
}

std::optional<double> seconds_in(const Json& object, const char* name) {
  const auto found = object.find(name);
  if (found == object.end() || found->is_null()) return std::nullopt;
  // A CSV file's cells are all text.
  const Json value = found->is_string() ? Json::parse(found->get<std::string>(), nullptr, false) : *found;
  if (!value.is_number()) throw InputError(fmt::format("\"{}\" must be a number of seconds.", name));
  return value.get<double>();
}

}  // namespace

std::string_view trim_whitespace(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

void for_each_line(const std::filesystem::path& file, const std::string& encoding,
                   const std::function<bool(std::int64_t, std::string_view)>& take) {
  TextWindow window(file, decode_text(file, open_bytes(file, [](double) {}), encoding));
  while (window.drop_blank_lines()) {
    const std::size_t end = window.find('\n');
    // Files that were joined with cat have a byte-order mark in the middle.
    std::string_view text = window.text().substr(0, end);
    if (text.starts_with("\uFEFF")) text.remove_prefix(3);
    text = trim_whitespace(text);
    if (!text.empty() && !take(window.line(), text)) return;
    window.drop(end);
  }
}

std::string clean_transcript(std::string_view text) {
  constexpr std::string_view kWordMark = "\u2581";
  if (find_invalid_utf8(text)) throw InputError("The transcript is not UTF-8.");
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  std::string spaced;
  for (std::size_t mark = text.find(kWordMark); mark != std::string_view::npos; mark = text.find(kWordMark)) {
    spaced.append(text.substr(0, mark)).push_back(' ');
    text.remove_prefix(mark + kWordMark.size());
  }
  return std::string(trim_whitespace(spaced.append(text)));
}

std::optional<std::string> transcript_in(const Json& object) {
  const auto text = first_text(object, kTranscripts);
  return text ? std::optional(clean_transcript(*text)) : std::nullopt;
}

Json parse_object(std::string_view text) {
  constexpr int kMaxNesting = 64;
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxNesting) throw InputError("The JSON is nested too deeply.");
    return true;
  };
  Json object = Json::parse(text, limit_depth, false);
  if (!object.is_object()) throw InputError("This is not a JSON object.");
  return object;
}

const MediaColumns& clip_columns() {
  static const MediaColumns kColumns = [] {
    MediaColumns columns{.files = {"wav", "audio", "audio_filepath", "file_name", "audio_file_name", "path", "file"},
                         .others = {"start", "end", "offset", "duration", "split"}};
    columns.others.insert(columns.others.end(), kKeys.begin(), kKeys.end());
    columns.others.insert(columns.others.end(), kTranscripts.begin(), kTranscripts.end());
    return columns;
  }();
  return kColumns;
}

ListedClip ListedClip::of_held_audio(const Json& fields, std::int64_t line) {
  const std::string stem = std::filesystem::path(file_named_in(fields, clip_columns().files)).stem().string();
  return {.key = first_text(fields, kKeys).value_or(stem.empty() ? std::to_string(line) : stem),
          .transcript = transcript_in(fields)};
}

ListedClip ListedClip::of_fields(const std::filesystem::path& list, const Json& fields) {
  const std::string audio = file_named_in(fields, clip_columns().files);
  if (audio.empty())
    throw InputError(R"(The row has no "wav", "audio" or "file_name" with its audio or the path to it.)");
  ListedClip clip{.key = first_text(fields, kKeys).value_or(std::filesystem::path(audio).stem().string()),
                  .audio = listed_path(list, audio),
                  .transcript = transcript_in(fields),
                  .start_seconds = seconds_in(fields, "start"),
                  .end_seconds = seconds_in(fields, "end")};
  // NeMo's manifests specify a segment by offset and duration.
  if (const auto offset = seconds_in(fields, "offset"); offset && !clip.start_seconds) {
    clip.start_seconds = offset;
    if (const auto duration = seconds_in(fields, "duration")) clip.end_seconds = *offset + *duration;
  }
  return clip;
}

}  // namespace trainyard
