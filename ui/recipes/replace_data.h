#pragma once

#include <QString>

#include "ui/recipes/recipe_files.h"

namespace trainyard {

/// Returns `yaml`, the edited text of `file`, changed to train on the data at `path`. Settings that belonged to the old
/// data are removed: from a shipped recipe, everything that was tuned for that data; from the user's recipe, only what
/// cannot apply to other rows. Throws InputError if `yaml` cannot be parsed.
QString withReplacedData(const RecipeFile& file, const QString& yaml, const QString& path);

}  // namespace trainyard
