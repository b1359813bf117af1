#pragma once

#include <QList>
#include <QString>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include "recipe/model_settings.h"

// Opens, saves and lists recipe files. These functions use the disk, so call them in the background.

namespace trainyard {

/// A recipe's text and location.
struct RecipeFile {
  QString path;  ///< Absolute. For a recipe made from a run, the run's recipe.yaml.
  QString yaml;  ///< With \n line ends.
  bool hasCrLf = false;
  bool isUserFile = true;  ///< False for a shipped recipe or a run's, which is never overwritten.
  bool isFromRun = false;
  bool isFromData = false;  ///< Made by "New from my data". It has no path until it is saved.
  std::filesystem::path base;
  std::filesystem::path defaultOutput;
  std::map<std::string, std::string> chosen;  ///< The values that the source run chose for `auto`, by key.
};

/// Returns the recipe's first line if it is a comment.
QString recipeTitle(const QString& yaml);

RecipeFile readRecipeFile(const QString& path);
/// Returns a new recipe with the run's non-default settings. With `step`, it starts from that checkpoint's weights.
RecipeFile recipeFromRun(const QString& run, std::optional<std::int64_t> step = {});
/// Returns the model settings that start from the run's checkpoint.
ModelSettings modelFromCheckpoint(const QString& run, std::int64_t step);
/// Writes `file` to `path`, adjusting its relative paths, and returns the written file.
RecipeFile writeRecipeFile(RecipeFile file, const QString& path);

/// Returns the next free name if the run folder exists, or an empty path if it does not.
std::filesystem::path freeOutput(const std::filesystem::path& wanted, const std::filesystem::path& base);

/// A recipe or run listed on the start page.
struct RecipeEntry {
  QString path;
  QString title;
  QString about;
  QString taskTitle;          ///< Only for a shipped recipe.
  QString missingData;        ///< Only for a shipped recipe: a data file that has to be fetched or made first.
  bool hasObjective = false;  ///< Only for a shipped recipe: it learns from preferences, a teacher or rewards.
};

/// The recipes in the configs folder, the quick start first.
QList<RecipeEntry> shippedRecipes();
/// The recipes in configs/examples, which need adapting before they can be trained.
QList<RecipeEntry> exampleRecipes();
/// The user's recipes, most recently opened or saved first.
QList<RecipeEntry> recentRecipes();
QList<RecipeEntry> earlierRuns();

}  // namespace trainyard
