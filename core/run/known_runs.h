#pragma once

#include <filesystem>
#include <vector>

// The list of the user's runs, wherever they were started: one small file for each in $XDG_STATE_HOME/trainyard/runs.

namespace trainyard {

/// Returns absolute paths, the most recently started or resumed first. Skips folders that no longer contain a run.
std::vector<std::filesystem::path> known_runs();

/// Changes whenever a run is added, removed or resumed. Much cheaper to poll than known_runs().
std::filesystem::file_time_type known_runs_stamp();

/// Adds the run to the list. Does nothing if the state folder cannot be written, since no run depends on the list.
void remember_run(const std::filesystem::path& run);

/// Removes the run from the list, without touching its folder.
void forget_run(const std::filesystem::path& run);

}  // namespace trainyard
