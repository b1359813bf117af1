#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "recipe/recipe.h"

// Records which settings were `auto` in the user's recipe, since the run's own recipe has concrete values for them.

namespace trainyard {

/// Writes the record for the new run at resolved.output, which was started from the recipe `requested`.
void write_automatic_values(const Recipe& requested, const Recipe& resolved);
void copy_automatic_values(const std::filesystem::path& run, const std::filesystem::path& branch);

/// Returns the values chosen at the start by key, in get_setting()'s form. Empty for a run that has no record.
std::map<std::string, std::string> read_automatic_values(const std::filesystem::path& run);

}  // namespace trainyard
