#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "recipe/recipe.h"

// Reads a recipe from YAML and key=value overrides, and writes it back as YAML.

namespace trainyard {

struct Setting;

/// Reads and validates a recipe. Paths in the file are relative to it; those in `overrides` ("key=value"), to the
/// working directory. With an empty `file`, the overrides are the whole recipe. Throws InputError.
Recipe read_recipe(const std::filesystem::path& file, const std::vector<std::string>& overrides = {});

/// Like read_recipe(), for a recipe given as text. Paths in `text` are relative to `base`, and `output` defaults to
/// runs/`name` under the working directory.
Recipe parse_recipe(const std::string& text, const std::filesystem::path& base, const std::string& name = "run");

/// Builds a recipe from `overrides` alone, without checking for required settings. Throws InputError.
Recipe partial_recipe(const std::vector<std::string>& overrides);

/// Applies each "key=value" in turn to a run's recipe, and validates the result. Throws InputError.
Recipe with_overrides(Recipe recipe, const std::vector<std::string>& overrides);

/// The newest value of a recipe's optional `format` key that this version reads, and the one it writes into runs.
constexpr int kRunFormat = 1;

/// Returns every setting as YAML that read_recipe() parses back to the same values.
std::string recipe_to_yaml(const Recipe& recipe);
/// Returns only the settings that `is_wanted` accepts.
std::string recipe_to_yaml(const Recipe& recipe, const std::function<bool(const Setting&)>& is_wanted);

}  // namespace trainyard
