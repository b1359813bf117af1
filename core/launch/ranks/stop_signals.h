#pragma once

#include <atomic>

namespace trainyard {

struct StopSignals {
  std::atomic<bool> any = false;
  std::atomic<int> interrupts = 0;
};

/// For a process that watches ranks. From now on SIGINT, SIGTERM and SIGHUP are only noted in what is returned.
StopSignals& take_over_signals();

}  // namespace trainyard
