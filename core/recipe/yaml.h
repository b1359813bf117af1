#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "recipe/recipe.h"

namespace trainyard {

/// Reads and validates a recipe. Paths in the file are relative to it; those in `overrides` ("key=value"), to the
/// working directory. Throws InputError.
Recipe read_recipe(const std::filesystem::path& file, const std::vector<std::string>& overrides = {});

/// The same for a recipe that is in no file. Paths in `text` are relative to `base`, and `output` defaults to
/// runs/`name` under the working directory.
Recipe parse_recipe(const std::string& text, const std::filesystem::path& base, const std::string& name = "run");

/// Applies each "key=value" in turn and validates the result. Throws InputError.
Recipe with_overrides(Recipe recipe, const std::vector<std::string>& overrides);

/// The newest value of a recipe's optional `format` key that this version reads, and the one it writes into runs.
constexpr int kRunFormat = 1;

/// Every setting, as YAML that read_recipe() turns back into the same values.
std::string recipe_to_yaml(const Recipe& recipe);

}  // namespace trainyard
