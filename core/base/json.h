#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

namespace trainyard {

/// Keeps keys in order, so files read as they were written. Lookup is linear: use nlohmann::json for large objects.
using Json = nlohmann::ordered_json;

/// Throws FileError, with the line where the syntax is wrong.
Json read_json(const std::filesystem::path& path);

/// One line. Numbers read back exactly and non-finite ones are null; bytes that are not UTF-8 become U+FFFD.
std::string json_line(const Json& value);

/// Indented and ending in a newline, for a file of its own.
std::string json_document(const Json& value);

}  // namespace trainyard
