#include "infer/reply_text.h"

#include <algorithm>
#include <bit>

#include "base/encoding.h"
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

std::string valid_utf8(std::string_view bytes) {
  return find_invalid_utf8(bytes) ? Json::parse(json_line(bytes)).get<std::string>() : std::string(bytes);
}

}  // namespace

SettledText settle_text(std::string_view bytes, std::span<const std::string> stops, bool may_grow) {
  std::size_t end = std::string_view::npos;
  for (const std::string& stop : stops) {
    if (!stop.empty()) end = std::min(end, bytes.find(stop));
  }
  if (end != std::string_view::npos) return {valid_utf8(bytes.substr(0, end)), true, end};
  if (may_grow) bytes = without_partial_character(without_partial_stop(bytes, stops));
  return {valid_utf8(bytes), false, bytes.size()};
}

bool ReplyText::append(Token token) {
  constexpr std::size_t kContext = 3;
  recent_.push_back(token);
  const std::string bytes = format_->decode(recent_);
  held_back_.append(bytes, std::min(recent_bytes_, bytes.size()));
  recent_bytes_ = bytes.size();
  if (recent_.size() >= 2 * kContext) {
    // After tokens that give no text, the next one would be decoded as if it began the reply.
    if (const std::size_t last = format_->decode(std::span(recent_).last(kContext)).size(); last > 0) {
      recent_.erase(recent_.begin(), recent_.end() - kContext);
      recent_bytes_ = last;
    }
  }
  return settle(/*may_grow=*/true);
}

bool ReplyText::settle(bool may_grow) {
  const SettledText settled = settle_text(held_back_, stops_, may_grow);
  text_ += thoughts_.read(settled.text, may_grow && !settled.stopped);
  held_back_.erase(0, settled.bytes);
  return settled.stopped;
}

}  // namespace trainyard
