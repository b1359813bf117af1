#pragma once

#include <cstdint>

#include "data/position.h"
#include "job/job.h"
#include "launch/prepare/launch.h"
#include "run/logging/data_record.h"
#include "run/run_folder.h"

// The steps that launching a new run (launch.cpp) and resuming one (resume.cpp) have in common.

namespace trainyard {

/// prepare_job(), for the hardware as it will be when the run starts.
Job prepare_job_for(const LaunchOptions& launch, const Recipe& recipe, ModelSource model, const ProgressSink& progress,
                    std::optional<ModelSource> teacher = std::nullopt);

/// Throws SettingError if the disk has no space for one checkpoint. Adds a notice to the job if it has no space for all
/// the checkpoints that `steps` more steps will keep.
void check_disk(Job& job, std::int64_t steps, std::int64_t bytes_to_be_freed = 0);

RunStatus starting_status(const Job& job, const Position& position);
InputFingerprints fingerprints_of(const Job& job, const ProgressSink& progress);
DataRecord data_record_of(const Job& job);

/// Writes the files that the ranks start from. The recipe comes last, since it is what makes a folder a run.
void write_launch(const Job& job, const InputFingerprints& inputs, const DataRecord& data, const RunStatus& status);

PreparedRun prepared_run(const Job& job, RunLock lock, const RunStatus& status);

}  // namespace trainyard
