#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "recipe/recipe.h"

namespace trainyard {

/// Reads and validates a recipe. Paths in the file are relative to it; those in `overrides` ("key=value"), to the
/// working directory. Throws InputError.
Recipe read_recipe(const std::filesystem::path& file, const std::vector<std::string>& overrides = {});

/// Every setting, as YAML that read_recipe() turns back into the same values.
std::string recipe_to_yaml(const Recipe& recipe);

}  // namespace trainyard
