#pragma once

#include "arguments.h"

namespace trainyard::engine {

/// The entry point of trainyard-engine.so. Exits the process on an error.
extern "C" void trainyard_run_engine(const Arguments& arguments);

}  // namespace trainyard::engine
