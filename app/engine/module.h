#pragma once

#include "arguments.h"

namespace trainyard::engine {

/// What trainyard-engine.so offers. On a failure it ends the process.
extern "C" void trainyard_run_engine(const Arguments& arguments);

}  // namespace trainyard::engine
