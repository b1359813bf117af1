#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string>

#include "base/error.h"
#include "base/json.h"

// Reading the files that Trainyard itself writes, which a later version may write otherwise.

namespace trainyard {

/// Such a file is not damaged, so nothing may pass over it or replace it.
class NewerFormat : public FileError {
 public:
  using FileError::FileError;
};

inline std::string newer_format_problem(const std::string& found, int newest) {
  return fmt::format("This has format {}, and this version reads up to format {}. Update Trainyard.", found, newest);
}

/// What `convert` makes of the file's JSON. Throws FileError, also where `convert` misses a field.
template <typename Convert>
auto read_fields(const std::filesystem::path& file, Convert convert) {
  const Json json = read_json(file);
  try {
    return convert(json);
  } catch (const Json::exception&) {
    throw FileError(file, "A field is missing or has the wrong type.");
  }
}

/// The same for a file with a `format`. Throws NewerFormat if that is above `newest`.
template <typename Convert>
auto read_versioned(const std::filesystem::path& file, int newest, Convert convert) {
  return read_fields(file, [&](const Json& json) {
    const int format = json.at("format");
    if (format > newest) throw NewerFormat(file, newer_format_problem(std::to_string(format), newest));
    return convert(json);
  });
}

}  // namespace trainyard
