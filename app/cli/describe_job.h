#pragma once

#include "arguments.h"
#include "job/job.h"

namespace trainyard::cli {

/// Reads the command's recipe, prepares its job without loading weights, and prints the notices.
Job describe_job(const Arguments& arguments);

}  // namespace trainyard::cli
