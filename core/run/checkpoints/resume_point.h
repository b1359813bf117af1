#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "run/checkpoints/checkpoints.h"

namespace trainyard {

/// The checkpoint that the run goes on from in place; empty if it never saved. `notices` says where that gives up work
/// that the run had saved, or all of its steps. Throws InputError if it has saved and no checkpoint is left.
std::optional<Checkpoint> find_resume_point(const std::filesystem::path& run, std::vector<std::string>& notices);

/// Throws FileError if the run's recipe has lost a setting that the checkpoint's has, which would take its default.
void require_settings_of(const Checkpoint& checkpoint, const std::filesystem::path& run);

}  // namespace trainyard
