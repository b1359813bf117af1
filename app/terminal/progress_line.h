#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/progress.h"

namespace trainyard {

/// Progress on standard error: a bar that is redrawn in place on a terminal, and otherwise a line every few seconds.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  /// May be called often. Without a `fraction` there is no bar.
  void show(const std::string& text, std::optional<double> fraction);
  /// A line that stays.
  void say(const std::string& text);
  void clear();

  /// Valid for as long as this object.
  ProgressSink sink();

 private:
  bool on_terminal_;
  bool drawn_ = false;
  std::string shown_;
  std::chrono::steady_clock::time_point shown_at_ = std::chrono::steady_clock::now();
};

}  // namespace trainyard
