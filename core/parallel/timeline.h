#pragma once

#include <c10/core/Event.h>

#include <deque>

#include "base/stopwatch.h"
#include "device/device.h"
#include "metrics/time_use.h"

namespace trainyard {

/// Adds up how long a device spends in each phase. A GPU's marks are queued with its work, so they hold nothing up.
class Timeline {
 public:
  explicit Timeline(at::Device device) : device_(device) {}

  /// Ends the phase before.
  void enter(Phase phase);

  /// Up to now, so it waits for a GPU to get there.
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
