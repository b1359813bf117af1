#pragma once

#include <string>
#include <vector>

#include "recipe/recipe.h"

namespace trainyard {

/// Gives a recipe that starts from the run `parent` the settings that make its model the parent's, wherever it has the
/// default. Returns notices. Throws SettingError for a setting that the parent's weights rule out.
std::vector<std::string> inherit_settings(Recipe& child, const Recipe& parent);

}  // namespace trainyard
