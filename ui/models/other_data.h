#pragma once

#include <QString>

#include "ui/models/recipe_files.h"

namespace trainyard {

/// `yaml`, which is `file` as edited so far, made to train on the data at `path`. What belonged to the data that it
/// replaces goes: of a shipped recipe all that was chosen for that, and of the user's own only what cannot fit other
/// rows. Throws InputError if `yaml` is not YAML.
QString withOtherData(const RecipeFile& file, const QString& yaml, const QString& path);

}  // namespace trainyard
