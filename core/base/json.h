#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

namespace trainyard {

/// A JSON value that keeps its keys in insertion order. Lookup is linear, so use nlohmann::json for large objects.
using Json = nlohmann::ordered_json;

/// Reads a JSON file. Throws FileError, with the line of a syntax error.
Json read_json(const std::filesystem::path& path);

/// Serialises to one line. Numbers round-trip exactly, non-finite numbers become null, and invalid UTF-8 becomes
/// U+FFFD.
std::string json_line(const Json& value);

/// Serialises with indentation and a final newline, for a .json file.
std::string json_document(const Json& value);

}  // namespace trainyard
