#include "ui/recipes/recipe_files.h"

#include <QDir>
#include <QSettings>
#include <mutex>

#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "launch/prepare/automatic_values.h"
#include "recipe/draft.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/values.h"
#include "recipe/yaml/edit.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/known_runs.h"
#include "run/run_folder.h"
#include "ui/recipes/dropped_files.h"
#include "ui/support/background.h"
#include "ui/support/format.h"

namespace trainyard {
namespace {

constexpr auto kRecentKey = "recipes/recent";
constexpr qsizetype kMaxEntries = 6;

/// Recipes are opened, saved and listed on several threads at once.
std::mutex recentMutex;

QDir shippedFolder() { return QDir(fromPath(sibling_path("configs"))); }

QString textOf(const QString& path) {
  return QString::fromStdString(read_settings_file(toPath(path))).replace("\r\n", "\n").replace('\r', '\n');
}

/// Ignores errors: they are reported when the file is opened.
QString textOrEmpty(const QString& path) {
  try {
    return textOf(path);
  } catch (const InputError&) {
    return {};
  }
}

/// The comment under the title.
QString recipeDescription(const QString& yaml) {
  QStringList lines;
  for (const QString& line : yaml.split('\n').mid(1)) {
    if (!line.startsWith('#')) break;
    const QString words = line.mid(1).simplified();
    if (words.isEmpty()) continue;
    // A line that starts in lower case continues the previous one.
    if (!lines.isEmpty() && words.front().isLower()) {
      lines.last() += " " + words;
    } else {
      lines.append(words);
    }
  }
  return lines.join('\n').replace(" MB", "\u00A0MB");
}

void remember(const QString& path) {
  const std::scoped_lock lock(recentMutex);
  QSettings settings;
  QStringList recent = settings.value(kRecentKey).toStringList();
  recent.removeAll(path);
  recent.prepend(path);
  settings.setValue(kRecentKey, recent.mid(0, 2 * kMaxEntries));
}

void requireRecipe(const QString& path) {
  if (QFileInfo(path).size() == 0 || isRecipeFile(path)) return;
  throw FileError(toPath(path), QObject::tr("This file is not a recipe.").toStdString());
}

void setLocation(RecipeFile& file, const QString& path) {
  const fs::path absolute = fs::absolute(toPath(path));
  file.base = fs::weakly_canonical(absolute.parent_path());
  file.path = fromPath(file.base / absolute.filename());
  file.defaultOutput = fs::current_path() / "runs" / absolute.stem();
  const QString shipped = shippedFolder().canonicalPath();
  file.isUserFile = shipped.isEmpty() || !(fromPath(file.base) + "/").startsWith(shipped + "/");
  file.isFromRun = false;
  if (file.isUserFile) remember(file.path);
}

}  // namespace

QString recipeTitle(const QString& yaml) {
  const QString line = yaml.section('\n', 0, 0);
  return line.startsWith('#') ? line.mid(1).trimmed() : QString();
}

RecipeFile readRecipeFile(const QString& path) {
  const fs::path folder = fs::absolute(toPath(path)).parent_path();
  if (fileName(path) == run_files::kRecipe && is_run_folder(folder)) return recipeFromRun(fromPath(folder));
  RecipeFile file{.yaml = textOf(path)};
  requireRecipe(path);
  file.hasCrLf = read_file(toPath(path)).find("\r\n") != std::string::npos;
  setLocation(file, path);
  return file;
}

ModelSettings modelFromCheckpoint(const QString& run, std::int64_t step) {
  const Recipe recipe = read_run_recipe(toPath(run));
  ModelSettings model = recipe.model;
  model.source = recipe.output.string();
  model.from = "step:" + std::to_string(step);
  return model;
}

RecipeFile recipeFromRun(const QString& run, std::optional<std::int64_t> step) {
  Recipe recipe = read_run_recipe(toPath(run));
  if (step) {
    recipe.model = modelFromCheckpoint(run, *step);
    recipe.data.skip_steps.clear();
  }
  const auto differs = [&](const Setting& setting) {
    // LoRA is enabled in YAML by writing any of its settings, so always write one.
    return get_setting(recipe, setting.key) != default_setting(setting.key) || setting.key == "model.lora.rank";
  };
  const QString title = QObject::tr("From the run %1").arg(fromPath(recipe.output.filename()).simplified());
  return {.path = fromPath(recipe.output / run_files::kRecipe),
          .yaml = "# " + title + "\n\n" + QString::fromStdString(recipe_to_yaml(recipe, differs)),
          .isUserFile = false,
          .isFromRun = true,
          .base = fs::current_path(),
          .defaultOutput = recipe.output,
          .chosen = read_automatic_values(recipe.output)};
}

RecipeFile writeRecipeFile(RecipeFile file, const QString& path) {
  const fs::path folder = fs::weakly_canonical(fs::absolute(toPath(path)).parent_path());
  requireRecipe(path);
  if (fileName(path) == run_files::kRecipe && is_run_folder(folder)) {
    throw FileError(toPath(path),
                    QObject::tr("This file records a run's settings and cannot be overwritten. Choose another name.")
                        .toStdString());
  }
  file.yaml = QString::fromStdString(moved_recipe(file.yaml.toStdString(), file.base, folder));
  // Write to a symlink's target instead of replacing the link.
  replace_file(fs::weakly_canonical(toPath(path)),
               QString(file.yaml).replace('\n', file.hasCrLf ? "\r\n" : "\n").toStdString());
  setLocation(file, path);
  return file;
}

fs::path freeOutput(const fs::path& wanted, const fs::path& base) {
  const fs::path folder = resolve_path(wanted, base);
  const fs::path free = free_run_path(folder);
  return free == run_path(folder) ? fs::path() : free;
}

QList<RecipeEntry> shippedRecipes() {
  QList<RecipeEntry> entries;
  for (const QFileInfo& file : shippedFolder().entryInfoList({"*.yaml"}, QDir::Files, QDir::Name)) {
    const QString path = file.canonicalFilePath();
    const QString yaml = textOrEmpty(path);
    const QString title = recipeTitle(yaml);
    const Recipe recipe = read_draft(yaml.toStdString(), {}).recipe;
    const fs::path data =
        recipe.data.train.empty() ? fs::path() : toPath(path).parent_path() / recipe.data.train.front();
    entries.insert(file.completeBaseName() == "quick-start" ? 0 : entries.size(),
                   {path, title.isEmpty() ? file.fileName() : title, recipeDescription(yaml),
                    fromView(traits_of(recipe.task).title), QFileInfo::exists(fromPath(data)) ? "" : fromPath(data),
                    !is_supervised(recipe.task)});
  }
  return entries;
}

QList<RecipeEntry> exampleRecipes() {
  QList<RecipeEntry> entries;
  for (const QFileInfo& file : QDir(shippedFolder().filePath("examples")).entryInfoList({"*.yaml"}, QDir::Files)) {
    const QString path = file.canonicalFilePath();
    entries.append({path, recipeTitle(textOrEmpty(path)), file.fileName(), {}});
  }
  return entries;
}

QList<RecipeEntry> recentRecipes() {
  const QStringList recent = [] {
    const std::scoped_lock lock(recentMutex);
    return QSettings().value(kRecentKey).toStringList();
  }();
  QList<RecipeEntry> entries;
  for (const QString& path : recent) {
    if (entries.size() == kMaxEntries || !QFileInfo::exists(path)) continue;
    entries.append({path, fileName(path), fromPath(toPath(path).parent_path()), {}});
  }
  return entries;
}

QList<RecipeEntry> earlierRuns() {
  QList<RecipeEntry> entries;
  for (const fs::path& run : known_runs()) {
    if (entries.size() == kMaxEntries) break;
    const Draft draft = read_draft(textOrEmpty(fromPath(run / run_files::kRecipe)).toStdString(), {});
    entries.append({fromPath(run), fromPath(run.filename()), QString::fromStdString(draft.recipe.model.source), {}});
  }
  return entries;
}

}  // namespace trainyard
