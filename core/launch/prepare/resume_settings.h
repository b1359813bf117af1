#pragma once

#include <string>
#include <vector>

#include "recipe/recipe.h"

// Which settings a resume may change, and how.

namespace trainyard {

/// Applies a resume's overrides to the run's recipe. Throws SettingError.
Recipe overridden(const Recipe& before, const std::vector<std::string>& overrides);

/// Throws SettingError for a change that the run's weights rule out.
void require_same_model(const Recipe& before, const Recipe& after);

/// Returns a notice if the changes make the validation loss another quantity, and otherwise nothing.
std::string changed_objective_notice(const Recipe& before, const Recipe& after);

}  // namespace trainyard
