#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "run/checkpoints/checkpoints.h"

// Chooses and checks the checkpoint that a run resumes from.

namespace trainyard {

/// Returns the checkpoint to resume from in place, or nothing if the run never saved. Adds a notice if steps will be
/// lost. Throws InputError if the run did save but no checkpoint is left.
std::optional<Checkpoint> find_resume_point(const std::filesystem::path& run, std::vector<std::string>& notices);

/// Throws FileError if the run's recipe lacks a setting that the checkpoint's recipe has, since it would silently
/// revert to its default.
void require_settings_of(const Checkpoint& checkpoint, const std::filesystem::path& run);

}  // namespace trainyard
