#pragma once

#include <c10/core/Event.h>

#include <deque>

#include "base/stopwatch.h"
#include "device/device.h"
#include "metrics/time_use.h"

namespace trainyard {

/// Accumulates the time that a device spends in each phase of a step. On a GPU it records CUDA events, so it adds no
/// synchronization.
class Timeline {
 public:
  explicit Timeline(at::Device device) : device_(device) {}

  /// Ends the current phase and starts `phase`.
  void enter(Phase phase);

  /// Returns the totals by phase. On a GPU this waits for the queued work.
  [[nodiscard]] decltype(TimeUse::seconds) seconds();

 private:
  struct Mark {
    Phase phase;
    c10::Event event;
  };

  void mark(Phase phase);
  void add(Phase phase, double seconds);

  at::Device device_;
  Phase phase_ = Phase::kIdle;
  Clock::time_point since_ = Clock::now();  ///< On the CPU.
  std::deque<Mark> marks_;                  ///< On a GPU.
  TimeUse use_;
};

}  // namespace trainyard
