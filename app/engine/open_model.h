#pragma once

#include <functional>

#include "arguments.h"
#include "checkpoint/saved_model.h"
#include "parallel/executor.h"
#include "terminal/progress_line.h"

namespace trainyard::engine {

/// The run, model folder, hub name or preset that the command names.
SavedModel open_model(const Arguments& arguments, ProgressLine& line);

/// Hands `use` the model, whole in this one process.
void with_executor(SavedModel& model, const Arguments& arguments, ProgressLine& line,
                   const std::function<void(Executor&)>& use);

}  // namespace trainyard::engine
