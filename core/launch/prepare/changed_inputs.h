#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "job/job.h"
#include "run/checkpoints/checkpoints.h"
#include "run/run_folder.h"

namespace trainyard {

struct InputChange {
  std::string key;    ///< The setting that names the input.
  std::string cause;  ///< "model", "data", or "release" where only Trainyard is known to have changed.
  std::string message;
};

/// How the job's base model and training samples, which have the fingerprints `found`, differ from those of a
/// checkpoint of `run`.
std::vector<InputChange> find_input_changes(const std::filesystem::path& run, const Checkpoint& checkpoint,
                                            const Job& job, const InputFingerprints& found);

}  // namespace trainyard
