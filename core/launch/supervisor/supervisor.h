#pragma once

#include <functional>

#include "launch/supervisor/node.h"
#include "run/records.h"

// The supervisor: the process that starts a machine's ranks, watches them, restarts them and records how the run ended.

namespace trainyard {

/// Starts this machine's ranks and watches them until the ranks of all nodes have exited. Node 0 then writes the run's
/// final status, which every node returns. SIGINT, SIGTERM and SIGHUP make the run save and stop; a second SIGINT kills
/// it. `on_tick` is called several times a second, with whether such a stop is in progress.
RunStatus supervise(Node node, const std::function<void(bool stopping)>& on_tick);

/// Runs supervise() in a new process with its own session, detached from the caller's terminal and pipes. Returns once
/// node 0's ranks have started.
void supervise_detached(Node node);

}  // namespace trainyard
