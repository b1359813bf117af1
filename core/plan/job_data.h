#pragma once

#include "plan/job.h"

namespace trainyard {

/// Reads the job's data as its model takes it, and checks that task, model, data and prompts fit each other. An image
/// preset gets its classes here. Throws InputError.
void load_job_data(Job& job, const ProgressSink& progress);

}  // namespace trainyard
