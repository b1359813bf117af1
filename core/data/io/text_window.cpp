#include "data/io/text_window.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace trainyard {

std::size_t TextWindow::find(char letter, std::size_t from) {
  for (; reach(from + 1); from = text().size()) {
    if (const std::size_t found = text().find(letter, from); found != std::string_view::npos) return found;
  }
  return text().size();
}

std::size_t TextWindow::skip(std::string_view letters, std::size_t from) {
  for (; reach(from + 1); from = text().size()) {
    if (const std::size_t found = text().find_first_not_of(letters, from); found != std::string_view::npos)
      return found;
  }
  return text().size();
}

void TextWindow::drop(std::size_t size) {
  const std::string_view dropped = text().substr(0, size);
  line_ += std::ranges::count(dropped, '\n');
  begin_ += dropped.size();
}

bool TextWindow::drop_blank_lines() {
  while (true) {
    const std::size_t indent = skip(" \t");
    if (at(indent) != '\n') return at(indent) != kEnd;
    drop(indent + 1);
  }
}

bool TextWindow::read_to(std::size_t size) {
  buffer_.erase(0, std::exchange(begin_, 0));
  while (buffer_.size() < size) {
    if (buffer_.size() > kMaxRowBytes) {
      throw FileError(path_, line_,
                      fmt::format("The row that begins here is longer than {}. Split it, or look for a quote or "
                                  "bracket that is never closed.",
                                  describe_bytes(kMaxRowBytes)));
    }
    if (!blocks_(buffer_)) return false;
  }
  return true;
}

}  // namespace trainyard
