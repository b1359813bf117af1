#pragma once

#include "arguments.h"
#include "job/job.h"

namespace trainyard::cli {

/// Reads and checks the command's recipe and its data, and prints the notices.
Job describe_job(const Arguments& arguments);

}  // namespace trainyard::cli
