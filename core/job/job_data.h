#pragma once

#include "job/job.h"

namespace trainyard {

/// Loads the job's data through its model's modality, and checks that task, model, data and prompts match. An image
/// preset gets its classes here. Throws InputError.
void load_job_data(Job& job, const ProgressSink& progress);

/// Returns {"sources": [...], "rows": {...}} for `trainyard check --json`.
Json data_report(const Job& job);

/// Returns one line per entry of data.train, or nothing if there is only one entry.
std::vector<std::string> describe_sources(const Job& job);

}  // namespace trainyard
