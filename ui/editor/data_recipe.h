#pragma once

#include <optional>
#include "recipe/model_settings.h"
#include "ui/recipes/column_roles.h"
#include "ui/recipes/recipe_files.h"

// The recipe that "New from my data" makes for a data file.

namespace trainyard {

/// Returns a recipe with nothing but the data, its columns, their task, a validation split, scorers and `model`, or
/// else a model that fits. If the file cannot be read, it has only the data and the model. Reads the disk.
RecipeFile recipeForData(const QString& path, const std::optional<ModelSettings>& model = {});

/// A fifth of a small file, and about 300 rows of a large one.
double validationFraction(qint64 rows);

/// The tasks that rows of this format can train, the usual one first. Any task may fit columns of an unknown format.
QList<Task> tasksFor(TableFormat format);

/// Applies the roles. Scorers that were chosen for the old replies are replaced by those for the new ones.
Recipe withRoles(const Recipe& recipe, const PickedColumns& roles, const DataTable& table);

/// Changes the task, and with it the columns and the objective. GRPO gets the reward that suits its references.
Recipe withTask(const Recipe& recipe, Task task, const DataTable& table);

/// The sample length that models are planned for.
qint64 plannedTokens(const Recipe& recipe, const DataTable& table);

}  // namespace trainyard
