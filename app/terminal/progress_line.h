#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "base/messages.h"
#include "base/progress.h"

namespace trainyard {

/// Shows progress on standard error: a bar redrawn in place on a terminal, a line every few seconds in a log, or JSON
/// lines (base/messages.h). While one exists, print other messages through it, so that it erases its bar first.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  /// Rate-limited, so it may be called often. With a `total` of 0 there is no bar.
  void show(const std::string& text, std::int64_t done, std::int64_t total);
  /// Erases the bar and prints a message that stays on the screen.
  void print(const Message& message);
  void info(const std::string& text) { print({.text = text}); }
  void notice(const std::string& text) { print({.kind = MessageKind::kNotice, .text = text}); }
  /// Erases the bar.
  void clear();

  /// The sink must not outlive this object.
  ProgressSink sink();

 private:
  bool draws_bar_;
  bool drawn_ = false;
  std::string shown_;
  std::chrono::steady_clock::time_point shown_at_ = std::chrono::steady_clock::now();
};

}  // namespace trainyard
