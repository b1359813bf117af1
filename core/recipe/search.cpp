#include "recipe/search.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <sstream>
#include <string_view>

#include "recipe/values.h"

namespace trainyard {
namespace {

std::string normalized(std::string text) {
  std::erase_if(text, [](char c) { return std::string_view("-_./").find(c) != std::string_view::npos; });
  return lower_case(std::move(text));
}

}  // namespace

bool matches_search(const Setting& setting, const std::string& query) {
  const std::string text = normalized(
      fmt::format("{} {} {} {}", setting.key, setting.label, setting.help, fmt::join(setting.keywords, " ")));
  std::istringstream words(normalized(query));
  return std::all_of(std::istream_iterator<std::string>(words), std::istream_iterator<std::string>(),
                     [&](const std::string& word) { return text.find(word) != std::string::npos; });
}

}  // namespace trainyard
