#include "ui/models/recipe_files.h"

#include <QDir>

#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "recipe/yaml.h"
#include "ui/models/background.h"

namespace trainyard {

QString recipeTitle(const QString& file) {
  try {
    const QString line = QString::fromStdString(read_settings_file(toPath(file))).section('\n', 0, 0);
    return line.startsWith('#') ? line.mid(1).trimmed() : QString();
  } catch (const InputError&) {
    return {};
  }
}

QList<Row> shippedRecipes() {
  const QDir folder(fromPath(sibling_program("trainyard").parent_path() / "../../configs"));
  QList<Row> rows;
  for (const QFileInfo& file : folder.entryInfoList({"*.yaml"}, QDir::Files, QDir::Name)) {
    const QString path = file.canonicalFilePath();
    const qsizetype place = file.completeBaseName() == "quick-start" ? 0 : rows.size();  // The first opens at once.
    rows.insert(place, {.key = path, .cells = {file.completeBaseName(), recipeTitle(path)}, .tip = path});
  }
  return rows;
}

void writeRecipe(const QString& file, const Recipe& recipe, const QString& title) {
  const std::string heading = title.isEmpty() ? "" : "# " + title.toStdString() + "\n";
  replace_file(toPath(file), heading + recipe_to_yaml(recipe));
}

}  // namespace trainyard
