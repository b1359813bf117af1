#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"

// The text files that describe utterances.

namespace trainyard {

std::string_view without_blanks_around(std::string_view text);

/// Gives each line that is not blank, trimmed and with its number, until `take` returns false. Throws FileError.
void for_each_line(const std::filesystem::path& file, const std::function<bool(std::int64_t, std::string_view)>& take);

/// Trimmed, and with a space for each U+2581, which MooER's packer puts between words. Throws InputError.
std::string clean_transcript(std::string_view text);

/// The transcript in a list's row or a shard's JSON member, under any of its usual names. Throws InputError.
std::optional<std::string> transcript_in(const Json& object);

/// Throws InputError unless the text is one JSON object.
Json parse_object(std::string_view text);

/// A row of a JSONL list.
struct ListedClip {
  std::string key;
  std::filesystem::path audio;
  std::optional<std::string> transcript;
  std::optional<double> start_seconds;
  std::optional<double> end_seconds;

  /// Throws InputError.
  static ListedClip parse(const std::filesystem::path& list, std::string_view row);
};

}  // namespace trainyard
