#pragma once

#include <functional>

#include "run/launch.h"
#include "run/records.h"

namespace trainyard {

/// Starts the ranks and watches them until all are gone, then leaves the run in a state that is not live and returns
/// it. SIGINT, SIGTERM and SIGHUP make the run save and stop; a second SIGINT ends it at once. `on_tick` is called
/// several times a second with whether such a stop is under way.
RunStatus supervise(PreparedRun launch, const std::function<void(bool stopping)>& on_tick);

/// The same in a new process with a session of its own, which holds none of the caller's terminal or pipes. Returns
/// once the ranks are started.
void supervise_detached(PreparedRun launch);

}  // namespace trainyard
