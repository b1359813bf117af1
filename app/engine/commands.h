#pragma once

#include <atomic>

#include "arguments.h"
#include "parallel/rank_place.h"

namespace trainyard::engine {

/// From now on SIGINT and SIGTERM only set the flag that is returned.
const std::atomic<bool>& catch_stop_signals();

/// `train`, `resume` and the two halves of `verify`.
void be_rank(const Arguments& arguments);
/// A rank of `trainyard doctor`.
void exchange_with_every_rank(const Arguments& arguments);
void export_run(const Arguments& arguments);
void generate(const Arguments& arguments);
void chat(const Arguments& arguments);
void classify(const Arguments& arguments);
void transcribe_clips(const Arguments& arguments);

/// LibTorch's errors end in a stack trace, which belongs in the log and not in the run's status.
std::string brief_message(const std::exception& error, const RankPlace& place);

/// Prints the error and ends the process at once, with the status that fits it. No destructor runs: a process group's
/// would wait for peers that may never answer.
[[noreturn]] void exit_with(const std::exception& error);

}  // namespace trainyard::engine
