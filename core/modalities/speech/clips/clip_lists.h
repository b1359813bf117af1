#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "data/io/media_tables.h"

// Parses the text files that list utterances.

namespace trainyard {

std::string_view trim_whitespace(std::string_view text);

/// Calls `take` with the number and trimmed text of each non-blank line, until it returns false. `encoding` is as for
/// decode_text(). Throws FileError.
void for_each_line(const std::filesystem::path& file, const std::string& encoding,
                   const std::function<bool(std::int64_t, std::string_view)>& take);

/// Trims the text and replaces each U+2581, which MooER's packer puts between words, with a space. Throws InputError.
std::string clean_transcript(std::string_view text);

/// Returns the transcript in a list's row or a shard's JSON member, under any of its usual names. Throws InputError.
std::optional<std::string> transcript_in(const Json& object);

/// Throws InputError unless the text is one JSON object.
Json parse_object(std::string_view text);

/// The columns that are read from a list or a table.
const MediaColumns& clip_columns();

/// A row of a list or a table.
struct ListedClip {
  std::string key;
  std::filesystem::path audio;
  std::optional<std::string> transcript;
  std::optional<double> start_seconds;
  std::optional<double> end_seconds;

  /// Throws InputError.
  static ListedClip of_fields(const std::filesystem::path& list, const Json& fields);
  /// For a row with embedded audio, which is already trimmed to the utterance. `audio` stays empty.
  static ListedClip of_held_audio(const Json& fields, std::int64_t line);
};

}  // namespace trainyard
