#pragma once

#include <exception>

#include "base/error.h"
#include "parallel/rank_env.h"

// Reporting the exceptions of LibTorch and of the engine.

namespace trainyard::engine {

/// Like error_info(), but recognises LibTorch's out-of-memory errors, drops its stack trace, and names the rank if
/// there are several.
ErrorInfo rank_error_info(const std::exception& error, const RankEnv& env);

/// Prints the error and exits immediately with the matching status. No destructor runs, because a process group's
/// would wait for peers that may never respond.
[[noreturn]] void exit_with(const std::exception& error);

}  // namespace trainyard::engine
