#pragma once

#include <atomic>

#include "arguments.h"

// The engine's commands. module.cpp maps each command name to one of these functions.

namespace trainyard::engine {

/// Makes SIGINT and SIGTERM set the returned flag instead of ending the process.
const std::atomic<bool>& catch_stop_signals();

/// Runs one rank of `train`, `resume` or either phase of `verify`.
void run_rank(const Arguments& arguments);
/// Runs one rank of the communication test of `trainyard doctor`.
void run_link_test(const Arguments& arguments);
void export_run(const Arguments& arguments);
void generate(const Arguments& arguments);
void predict(const Arguments& arguments);
void chat(const Arguments& arguments);
void classify(const Arguments& arguments);
void transcribe_clips(const Arguments& arguments);

}  // namespace trainyard::engine
