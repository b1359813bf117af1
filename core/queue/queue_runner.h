#pragma once

// The one process that starts the queue's runs. They are detached, so they outlive it.

namespace trainyard {

/// Starts runs as the machine has room, until the queue is empty. Returns at once if another process is doing that.
void run_queue();

/// Has a detached process do that, unless one is at it or the queue is empty.
void wake_queue();

}  // namespace trainyard
