#pragma once

#include <filesystem>

#include "run/checkpoints/checkpoints.h"

namespace trainyard {

/// Gives the new folder `branch` one checkpoint of the run `parent`, and the parent's metrics, sample log and events up
/// to that checkpoint.
void fill_branch(const std::filesystem::path& branch, const std::filesystem::path& parent,
                 const Checkpoint& checkpoint);

}  // namespace trainyard
