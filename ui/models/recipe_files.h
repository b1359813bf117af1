#pragma once

#include <QList>
#include <QString>
#include <filesystem>
#include <map>
#include <string>

// The functions read or write the disk: call them in the background.

namespace trainyard {

/// A recipe's text, and where it is at home.
struct RecipeFile {
  QString path;  ///< Absolute. For a recipe from a run, that run's own.
  QString yaml;  ///< With \n line ends.
  bool hasCrLf = false;
  bool isUsers = true;  ///< Otherwise it is shipped or a run's, and is never written.
  bool isFromRun = false;
  std::filesystem::path base;
  std::filesystem::path defaultOutput;
  std::map<std::string, std::string> chosen;  ///< What the run that it is from chose for `auto`, by key.
};

/// A recipe's first line, if that is a comment.
QString recipeTitle(const QString& yaml);

RecipeFile readRecipeFile(const QString& path);
/// A new recipe with the settings in which a run differs from the defaults.
RecipeFile recipeFromRun(const QString& run);
/// Writes `file` at `path`, with its relative paths fixed, and returns it as it is there.
RecipeFile writeRecipeFile(RecipeFile file, const QString& path);

/// The next free name after a run folder that is taken. Empty if it is not.
std::filesystem::path freeOutput(const std::filesystem::path& wanted, const std::filesystem::path& base);

/// Something to start from.
struct Offer {
  QString path;
  QString title;
  QString about;
  QString task;
};

/// Those in the project's configs folder, the quick start first.
QList<Offer> shippedRecipes();
/// Those in its examples folder, which are to be adapted rather than trained as they are.
QList<Offer> exampleRecipes();
/// The user's own, the last opened or saved first.
QList<Offer> recentRecipes();
QList<Offer> earlierRuns();

}  // namespace trainyard
