#pragma once

// The queue runner: the single process that starts the queue's runs. The runs are detached, so they outlive it.

namespace trainyard {

/// Starts runs as resources become free, until the queue is empty. Returns at once if another runner is active.
void run_queue();

/// Starts a detached runner, unless one is active or the queue is empty.
void ensure_queue_runner();

}  // namespace trainyard
