#include "run/tails.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/files.h"
#include "run/journal.h"

namespace trainyard {
namespace {

/// Small enough to be parsed while it is still in the CPU's cache.
constexpr std::int64_t kBlockBytes = 120'000;

/// Returns the complete lines from `offset` on: about a block of them, and more only if one line is longer than that.
std::string complete_lines(const File& file, std::int64_t offset) {
  const std::int64_t available = std::max<std::int64_t>(file.size() - offset, 0);
  for (std::int64_t bytes = kBlockBytes;; bytes *= 2) {
    std::string text(std::min(bytes, available), '\0');
    file.read_at(offset, std::as_writable_bytes(std::span(text)));
    text.resize(text.rfind('\n') + 1);
    if (!text.empty() || bytes >= available) return text;
  }
}

}  // namespace

void LinesTail::skip_to_end() {
  struct stat info{};
  if (::stat(file_.c_str(), &info) != 0) return;
  inode_ = info.st_ino;
  offset_ = complete_lines_bytes(File::open(file_));
}

LinesTail::Lines LinesTail::read() {
  struct stat info{};
  const bool exists = ::stat(file_.c_str(), &info) == 0;
  Lines lines{.restarted = offset_ > 0 && (info.st_ino != inode_ || info.st_size < offset_)};
  if (lines.restarted) offset_ = 0;
  inode_ = info.st_ino;
  if (!exists || info.st_size == offset_) return lines;
  lines.text = complete_lines(File::open(file_), offset_);
  offset_ += std::ssize(lines.text);
  return lines;
}

JsonLinesTail::Lines JsonLinesTail::read() {
  Lines lines;
  while (lines.values.empty()) {
    const auto [restarted, text] = tail_.read();
    lines.restarted |= restarted;
    if (text.empty()) break;
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
      Json value = Json::parse(rest.substr(0, rest.find('\n')), nullptr, false);
      if (value.is_object()) lines.values.push_back(std::move(value));
    }
  }
  return lines;
}

std::size_t read_new_events(JsonLinesTail& tail, std::vector<Event>& events) {
  for (std::size_t kept = events.size();;) {
    const JsonLinesTail::Lines lines = tail.read();
    if (lines.restarted) events.resize(kept = 0);
    if (lines.values.empty()) return kept;
    for (const Json& line : lines.values) {
      try {
        events.push_back(event_from(line));
      } catch (const Json::exception&) {
        continue;
      }
    }
  }
}

}  // namespace trainyard
