#pragma once

#include "job/job.h"

namespace trainyard {

/// Reads the job's data as its model takes it, and checks that task, model, data and prompts fit each other. An image
/// preset gets its classes here. Throws InputError.
void load_job_data(Job& job, const ProgressSink& progress);

/// For `check --json`: {"sources": [...], "rows": {...}}, as docs/data.md describes them.
Json data_report(const Job& job);

/// A line for each entry of data.train, where there are several.
std::vector<std::string> describe_sources(const Job& job);

}  // namespace trainyard
