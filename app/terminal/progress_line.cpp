#include "terminal/progress_line.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "base/time_left.h"
#include "terminal/escaping.h"
#include "terminal/streams.h"

namespace trainyard {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr int kBarWidth = 20;

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// Cuts the text to the terminal's width, since a wrapped line could not be erased. No character is wider than its byte
/// count.
std::string within_one_line(const std::string& text) {
  std::string line = escaped(text);
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  // The escaper drops a character that the cut has split.
  return Escaper().escape(line.substr(0, terminal_width() - 1));
}

std::string bar(double fraction) {
  const auto filled = static_cast<std::size_t>(std::clamp(fraction, 0.0, 1.0) * kBarWidth);
  return fmt::format("[{:-<{}}] ", std::string(filled, '#'), kBarWidth);
}

}  // namespace

ProgressLine::ProgressLine() : draws_bar_(supports_ansi(std::cerr) && !prints_json_messages()) {}

void ProgressLine::show(const std::string& text, std::int64_t done, std::int64_t total) {
  const auto now = std::chrono::steady_clock::now();
  // A log should get few lines, but a program that draws a bar from JSON lines needs as many as a terminal.
  if (text == shown_ || now - shown_at_ < (draws_bar_ || prints_json_messages() ? 100ms : 3000ms)) return;
  shown_ = text;
  shown_at_ = now;
  const Message message{.kind = MessageKind::kProgress, .text = text, .done = done, .total = total};
  if (!draws_bar_) {
    print_message(message);
    return;
  }
  const std::optional<double> fraction = message.fraction();
  const std::string line = within_one_line((fraction ? bar(*fraction) : "") + text);
  write_control(std::cerr, kEraseLine);
  std::cerr << line;
  drawn_ = true;
}

void ProgressLine::print(const Message& message) {
  clear();
  print_message(message);
}

void ProgressLine::clear() {
  if (!drawn_) return;
  write_control(std::cerr, kEraseLine);
  drawn_ = false;
  shown_.clear();
}

ProgressSink ProgressLine::sink() {
  return [this, time_left = TimeLeft()](const Progress& progress) mutable {
    show(time_left.describe(progress), progress.done, progress.total);
  };
}

}  // namespace trainyard
