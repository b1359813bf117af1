#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "data/media_tables.h"

// The text files that describe utterances.

namespace trainyard {

std::string_view without_blanks_around(std::string_view text);

/// Gives each line that is not blank, trimmed and with its number, until `take` returns false. `encoding` is as for
/// decode_text(). Throws FileError.
void for_each_line(const std::filesystem::path& file, const std::string& encoding,
                   const std::function<bool(std::int64_t, std::string_view)>& take);

/// Trimmed, and with a space for each U+2581, which MooER's packer puts between words. Throws InputError.
std::string clean_transcript(std::string_view text);

/// The transcript in a list's row or a shard's JSON member, under any of its usual names. Throws InputError.
std::optional<std::string> transcript_in(const Json& object);

/// Throws InputError unless the text is one JSON object.
Json parse_object(std::string_view text);

/// What is read from a row of a list or a table.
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
  /// Of a row that holds its audio, which is already cut to the utterance. `audio` stays empty.
  static ListedClip of_held_audio(const Json& fields, std::int64_t line);
};

}  // namespace trainyard
