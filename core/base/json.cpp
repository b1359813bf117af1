#include "base/json.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json_nesting.h"

namespace trainyard {

Json read_json(const fs::path& path) {
  constexpr int kMaxDepth = 100;
  const std::string text = read_file(path);
  if (json_nesting(text) > kMaxDepth) {
    throw FileError(path, "This is nested more than " + std::to_string(kMaxDepth) + " deep.");
  }
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const std::string_view before = std::string_view(text).substr(0, error.byte > 0 ? error.byte - 1 : 0);
    throw FileError(path, 1 + std::ranges::count(before, '\n'), "This is not valid JSON.");
  } catch (const Json::out_of_range&) {
    throw FileError(path, "A number in this file is too large.");
  }
}

std::string json_line(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string json_document(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace trainyard
