#pragma once

#include <string>

#include "base/json.h"

// Documentation generated from the settings table.

namespace trainyard {

/// Returns a JSON Schema (draft 7) for recipes, for completion and validation in editors.
Json recipe_schema();

/// Returns the page docs/reference/settings.md.
std::string settings_markdown();

/// Returns each key with its default and help, as plain text for a terminal.
std::string settings_text();

}  // namespace trainyard
