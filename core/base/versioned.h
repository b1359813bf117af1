#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string>

#include "base/error.h"
#include "base/json.h"

// Reads the JSON files that Trainyard itself writes, whose format a later release may change.

namespace trainyard {

/// The file was written by a later release. It is not corrupt, so callers must neither skip nor overwrite it.
class NewerFormat : public FileError {
 public:
  using FileError::FileError;
};

inline std::string newer_format_problem(const std::string& found, int newest) {
  return fmt::format("This has format {}, and this version reads up to format {}. Update Trainyard.", found, newest);
}

/// Returns `convert` applied to the file's JSON. Throws FileError, also if `convert` finds a field missing or mistyped.
template <typename Convert>
auto read_fields(const std::filesystem::path& file, Convert convert) {
  const Json json = read_json(file);
  try {
    return convert(json);
  } catch (const Json::exception&) {
    throw FileError(file, "A field is missing or has the wrong type.");
  }
}

/// Like read_fields(), for a file with a `format` field. Throws NewerFormat if the format is above `newest`.
template <typename Convert>
auto read_versioned(const std::filesystem::path& file, int newest, Convert convert) {
  return read_fields(file, [&](const Json& json) {
    const int format = json.at("format");
    if (format > newest) throw NewerFormat(file, newer_format_problem(std::to_string(format), newest));
    return convert(json);
  });
}

}  // namespace trainyard
