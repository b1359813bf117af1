#pragma once

#include <string>

#include "base/json.h"

// The settings table for people and editors.

namespace trainyard {

/// A JSON Schema (draft 7) of a recipe, for an editor's completion and checks.
Json recipe_schema();

/// The page docs/settings.md.
std::string settings_markdown();

/// Each key with its default and help, for a terminal.
std::string settings_text();

}  // namespace trainyard
