#pragma once

#include <atomic>

namespace trainyard {

/// The signals asking a supervisor to stop that have arrived so far.
struct StopSignals {
  std::atomic<bool> any = false;
  std::atomic<int> interrupts = 0;  ///< The number of SIGINTs.
};

/// Makes SIGINT, SIGTERM and SIGHUP update the returned object instead of ending the process. For a process that
/// watches ranks.
StopSignals& install_stop_handlers();

}  // namespace trainyard
