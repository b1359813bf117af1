#pragma once

#include <functional>

#include "launch/supervisor/node.h"
#include "run/records.h"

namespace trainyard {

/// Starts this machine's ranks and watches them until those of all nodes are gone. Node 0 then leaves the run in a
/// state that is not live, which every node returns. SIGINT, SIGTERM and SIGHUP make the run save and stop; a second
/// SIGINT ends it at once. `on_tick` is called several times a second with whether such a stop is under way.
RunStatus supervise(Node node, const std::function<void(bool stopping)>& on_tick);

/// The same in a new process with a session of its own, which holds none of the caller's terminal or pipes. Returns
/// once node 0's ranks are started.
void supervise_detached(Node node);

}  // namespace trainyard
