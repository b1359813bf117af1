#pragma once

#include <string>
#include <vector>

#include "base/progress.h"

namespace trainyard {

/// Runs a command of the engine that needs no ranks, such as `export`, and throws its error. If `progress` throws, the
/// engine is stopped first.
void run_engine_command(std::vector<std::string> arguments, const ProgressSink& progress);

}  // namespace trainyard
