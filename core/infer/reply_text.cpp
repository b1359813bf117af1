#include "infer/reply_text.h"

#include <algorithm>
#include <bit>

#include "base/json.h"

namespace trainyard {
namespace {

std::string_view without_partial_stop(std::string_view bytes, std::span<const std::string> stops) {
  for (std::size_t start = 0; start < bytes.size(); ++start) {
    const auto begins_here = [&](const std::string& stop) { return stop.starts_with(bytes.substr(start)); };
    if (std::ranges::any_of(stops, begins_here)) return bytes.substr(0, start);
  }
  return bytes;
}

std::string_view without_partial_character(std::string_view bytes) {
  for (int back = 1; back <= 3 && back <= std::ssize(bytes); ++back) {
    // A UTF-8 lead byte has one leading 1 per byte of its character. A continuation byte has exactly one.
    const int ones = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - back]));
    if (ones != 1) return ones > back ? bytes.substr(0, bytes.size() - back) : bytes;
  }
  return bytes;
}

std::string valid_utf8(std::string_view bytes) { return Json::parse(json_line(bytes)).get<std::string>(); }

}  // namespace

SettledText settle_text(std::string_view bytes, std::span<const std::string> stops, bool may_grow) {
  std::size_t end = std::string_view::npos;
  for (const std::string& stop : stops) {
    if (!stop.empty()) end = std::min(end, bytes.find(stop));
  }
  if (end != std::string_view::npos) return {valid_utf8(bytes.substr(0, end)), true};
  return {valid_utf8(may_grow ? without_partial_character(without_partial_stop(bytes, stops)) : bytes)};
}

}  // namespace trainyard
