#pragma once

#include <filesystem>

#include "recipe/recipe.h"

namespace trainyard {

/// Updates a stored recipe after its run folder has moved to `run`. An input path is rewritten if it no longer exists,
/// but does exist at the same location relative to the run.
void follow_moved_run(Recipe& recipe, const std::filesystem::path& run);

}  // namespace trainyard
