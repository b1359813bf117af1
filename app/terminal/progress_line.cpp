#include "terminal/progress_line.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "base/system.h"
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

/// A line that wraps could not be erased. No character is wider than its bytes.
std::string within_one_line(const std::string& text) {
  std::string line = escaped(text);
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  // The escaper holds back a character that is cut.
  return Escaper().take(line.substr(0, terminal_width() - 1));
}

std::string bar(double fraction) {
  const auto filled = static_cast<std::size_t>(std::clamp(fraction, 0.0, 1.0) * kBarWidth);
  return fmt::format("[{:-<{}}] ", std::string(filled, '#'), kBarWidth);
}

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(obeys_controls(std::cerr)) {}

void ProgressLine::show(const std::string& text, std::optional<double> fraction) {
  const auto now = std::chrono::steady_clock::now();
  // A log wants few lines, but a program that draws a bar from them wants as many as a terminal.
  static const bool is_watched = environment("TRAINYARD_LIVE_PROGRESS").has_value();
  if (text == shown_ || now - shown_at_ < (on_terminal_ || is_watched ? 100ms : 3000ms)) return;
  shown_ = text;
  shown_at_ = now;
  if (!on_terminal_) {
    std::cerr << text + "\n";
    return;
  }
  const std::string line = within_one_line((fraction ? bar(*fraction) : "") + text);
  write_control(std::cerr, kEraseLine);
  std::cerr << line;
  drawn_ = true;
}

void ProgressLine::say(const std::string& text) {
  clear();
  std::cerr << text + "\n";
}

void ProgressLine::clear() {
  if (!drawn_) return;
  write_control(std::cerr, kEraseLine);
  drawn_ = false;
  shown_.clear();
}

ProgressSink ProgressLine::sink() {
  return [this, time_left = TimeLeft()](const Progress& progress) mutable {
    std::optional<double> fraction;
    if (progress.total > 0) fraction = static_cast<double>(progress.done) / static_cast<double>(progress.total);
    show(time_left.describe(progress), fraction);
  };
}

}  // namespace trainyard
