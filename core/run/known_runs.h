#pragma once

#include <filesystem>
#include <vector>

// The user's runs, wherever they were started: a small file for each in $XDG_STATE_HOME/trainyard/runs.

namespace trainyard {

/// Absolute paths, the most recently started or resumed first. Folders that no longer hold a run are left out.
std::vector<std::filesystem::path> known_runs();

/// Changes whenever a run joins the list, leaves it or is resumed, and is far cheaper to ask for.
std::filesystem::file_time_type known_runs_stamp();

/// Does nothing where the state folder cannot be written: the list is a convenience that no run depends on.
void remember_run(const std::filesystem::path& run);

/// Takes the run off the list and leaves its folder alone.
void forget_run(const std::filesystem::path& run);

}  // namespace trainyard
