#pragma once

#include <QList>
#include <QString>

#include "recipe/recipe.h"
#include "ui/models/table_model.h"

// These read or write the disk: call them in the background.

namespace trainyard {

/// A recipe's first line, if that is a comment.
QString recipeTitle(const QString& file);

/// The name and title of each recipe in the project's configs folder, keyed by path.
QList<Row> shippedRecipes();

void writeRecipe(const QString& file, const Recipe& recipe, const QString& title = {});

}  // namespace trainyard
