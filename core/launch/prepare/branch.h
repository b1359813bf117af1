#pragma once

#include <filesystem>

#include "run/checkpoints/checkpoints.h"

namespace trainyard {

/// Gives the new folder `branch` one checkpoint of the run `parent`, the parent's logs up to that checkpoint, and what
/// the parent keeps of its model, its starting weights and its teacher.
void fill_branch(const std::filesystem::path& branch, const std::filesystem::path& parent,
                 const Checkpoint& checkpoint);

}  // namespace trainyard
