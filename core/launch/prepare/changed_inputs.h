#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "job/job.h"
#include "run/checkpoints/checkpoints.h"
#include "run/run_folder.h"

// Detects that a run's data or base model has changed since a checkpoint was saved.

namespace trainyard {

struct InputChange {
  std::string key;    ///< The setting that names the input.
  std::string cause;  ///< "model", "data", or "release" if only Trainyard's version is known to have changed.
  std::string message;
};

/// Compares the job's base model and training samples, whose fingerprints are `found`, with those of a checkpoint of
/// `run`.
std::vector<InputChange> find_input_changes(const std::filesystem::path& run, const Checkpoint& checkpoint,
                                            const Job& job, const InputFingerprints& found);

}  // namespace trainyard
