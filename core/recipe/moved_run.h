#pragma once

#include <filesystem>

#include "recipe/recipe.h"

namespace trainyard {

/// Sets a stored recipe's output to `run`, where its folder is now. A file or folder that the recipe names follows the
/// run if it is gone from its old place, and lies where it did as seen from the run.
void follow_moved_run(Recipe& recipe, const std::filesystem::path& run);

}  // namespace trainyard
