#pragma once

#include <chrono>
#include <optional>

#include "base/format.h"
#include "base/progress.h"

namespace trainyard {

/// Estimates a task's remaining time from its average speed so far.
class TimeLeft {
 public:
  using Clock = std::chrono::steady_clock;

  /// Returns nothing until the task has made progress for a second.
  std::optional<double> seconds(const Progress& progress, Clock::time_point now = Clock::now()) {
    if (progress.task != first_.task || progress.done < first_.done) {
      first_ = progress;
      first_seen_ = now;
    }
    const double elapsed = std::chrono::duration<double>(now - first_seen_).count();
    if (elapsed < 1 || progress.done == first_.done || progress.done >= progress.total) return std::nullopt;
    return elapsed * static_cast<double>(progress.total - progress.done) /
           static_cast<double>(progress.done - first_.done);
  }

  /// "Downloading model.safetensors: 50 MB of 200 MB, 12 s left"
  std::string describe(const Progress& progress, Clock::time_point now = Clock::now()) {
    const auto amount = [&](std::int64_t count) {
      return progress.counts_bytes ? describe_bytes(count) : std::to_string(count);
    };
    if (progress.total <= 0) return progress.done > 0 ? progress.task + ": " + amount(progress.done) : progress.task;
    const std::optional<double> left = seconds(progress, now);
    return progress.task + ": " + amount(progress.done) + " of " + amount(progress.total) +
           (left ? ", " + describe_duration(*left) + " left" : "");
  }

 private:
  Progress first_;
  Clock::time_point first_seen_;
};

}  // namespace trainyard
