#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "recipe/recipe.h"

// A run's recipe has a value wherever the user's said `auto`. These remember which those were.

namespace trainyard {

/// For the new run at settled.output, which `asked` began.
void write_automatic_values(const Recipe& asked, const Recipe& settled);
void copy_automatic_values(const std::filesystem::path& run, const std::filesystem::path& branch);

/// By key, as get_setting() gave them at the start. Empty for a run that has no record.
std::map<std::string, std::string> read_automatic_values(const std::filesystem::path& run);

}  // namespace trainyard
