#pragma once

#include <filesystem>

#include "recipe/recipe.h"

// A run's recipe has a value wherever the user's said `auto`. These remember which those were.

namespace trainyard {

/// For the new run at settled.output, which `asked` began.
void write_automatic_values(const Recipe& asked, const Recipe& settled);
void copy_automatic_values(const std::filesystem::path& run, const std::filesystem::path& branch);

/// A run's recipe as the start of another, which may have other data: `auto` again, unless changed since.
Recipe with_automatic_values_open(Recipe recipe);

}  // namespace trainyard
