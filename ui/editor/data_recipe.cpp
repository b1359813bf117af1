#include "ui/editor/data_recipe.h"

#include <QDir>
#include <QRegularExpression>
#include <algorithm>

#include "base/error.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "scoring/scorer.h"
#include "ui/recipes/model_choices.h"
#include "ui/support/background.h"
#include "ui/support/format.h"

namespace trainyard {
namespace {

/// Pretraining's longest automatic window, and a length to plan for when there are no rows to measure.
constexpr qint64 kWindowTokens = 1024;

/// Scoring generates an answer to each validation row, which is cheap only if the answers are short.
std::vector<std::string> cheapScorers(const Recipe& recipe, const DataTable& table) {
  constexpr std::size_t kMaxMeanBytes = 200;
  if (row_kind(recipe.task) != RowKind::kReplies ||
      (recipe.data.validation_fraction == 0 && recipe.data.validation.empty()))
    return {};
  const std::vector<std::string> replies = repliesIn(table, recipe);
  std::size_t bytes = 0;
  for (const std::string& reply : replies) bytes += reply.size();
  return replies.empty() || bytes > kMaxMeanBytes * replies.size() ? std::vector<std::string>()
                                                                   : default_scorers(replies);
}

/// Sets the task and the columns that the table seems to be made for.
void guessTask(Recipe& recipe, const DataTable& table) {
  const TableFormat format = recognisedFormat(table);
  const PickedColumns roles = format == TableFormat::kUnknown ? guessRoles(table) : PickedColumns();
  recipe.task = roles.hasPair() ? Task::kDpo : !roles.label.isEmpty() ? Task::kKto : tasksFor(format).first();
  applyRoles(recipe, roles, table);
}

std::vector<std::string> firstRewards(const Recipe& recipe, const DataTable& table) {
  const std::vector<std::string> references =
      recipe.task == Task::kGrpo ? repliesIn(table, recipe) : std::vector<std::string>();
  return references.empty() ? references : std::vector{default_scorers(references).front()};
}

/// A desktop may start the window in / or in another folder that cannot be written.
std::filesystem::path runFolderFor(const QString& path) {
  static const QRegularExpression endings(R"((?<=.)\.\w+(\.(gz|gzip|zst|zstd))?$)",
                                          QRegularExpression::CaseInsensitiveOption);
  const QFileInfo data(path);
  // Inside a folder of data, the run's own files would be read as data.
  const bool isInData = (QDir::currentPath() + "/").startsWith(data.canonicalFilePath() + "/");
  const bool isUsable = !QDir::current().isRoot() && QFileInfo(QDir::currentPath()).isWritable() && !isInData;
  const QString name = data.isDir() ? data.fileName() : data.fileName().remove(endings);
  return toPath(isUsable ? QDir::currentPath() : QDir::homePath()) / "runs" / toPath(name);
}

}  // namespace

double validationFraction(qint64 rows) {
  constexpr double kEnoughRows = 300;
  return rows < 2 ? 0 : QString::number(std::min(0.2, kEnoughRows / static_cast<double>(rows)), 'g', 2).toDouble();
}

QList<Task> tasksFor(TableFormat format) {
  using enum Task;
  switch (format) {
    case TableFormat::kChats:
      return {kSft, kDistill, kGrpo};
    case TableFormat::kPlainText:
      return {kPretrain};
    case TableFormat::kTokens:
      return {kSft, kDistill};
    case TableFormat::kPairs:
      return {kDpo, kOrpo, kSimpo, kKto};
    case TableFormat::kRatedReplies:
      return {kKto};
    case TableFormat::kPrompts:
      return {kGrpo};
    case TableFormat::kUnknown:
      break;
  }
  return {kSft, kPretrain, kDpo, kOrpo, kSimpo, kKto, kDistill, kGrpo};
}

Recipe withRoles(const Recipe& recipe, const PickedColumns& roles, const DataTable& table) {
  Recipe changed = recipe;
  applyRoles(changed, roles, table);
  if (recipe.eval.scorers == cheapScorers(recipe, table)) changed.eval.scorers = cheapScorers(changed, table);
  return changed;
}

Recipe withTask(const Recipe& recipe, Task task, const DataTable& table) {
  if (task == recipe.task) return recipe;
  Recipe changed = recipe;
  changed.task = task;
  changed.objective = {};  // Even beta means something else in each task.
  applyRoles(changed, rolesForTask(task, rolesOf(recipe), table), table);
  if (recipe.eval.scorers == cheapScorers(recipe, table)) changed.eval.scorers = cheapScorers(changed, table);
  changed.objective.rewards = firstRewards(changed, table);
  return changed;
}

qint64 plannedTokens(const Recipe& recipe, const DataTable& table) {
  const bool isMeasured = has_chat_rows(recipe.task) && !table.rows.empty();
  constexpr qint64 kMaxTokens = 32'768;
  const qint64 limit = recipe.data.max_length != kAutomatic ? recipe.data.max_length
                       : isMeasured                         ? kMaxTokens
                                                            : kWindowTokens;
  return isMeasured ? std::min(table.longestTokens(), limit) : limit;
}

RecipeFile recipeForData(const QString& path, const std::optional<ModelSettings>& model) {
  constexpr qint64 kWindowBytes = 4 * kWindowTokens;
  const QString data = QDir::cleanPath(QFileInfo(path).absoluteFilePath());
  Recipe recipe;
  recipe.data.train = {toPath(data)};
  recipe.model.lora.emplace();
  DataTable table;
  try {
    table = readDataTable(recipe);
    guessTask(recipe, table);
    recipe.objective.rewards = firstRewards(recipe, table);
    // Plain text is cut into windows, which are shorter if there would be few.
    recipe.data.validation_fraction = validationFraction(
        recipe.task == Task::kPretrain ? std::max<qint64>(table.textBytes / kWindowBytes, 2) : table.rowCount);
    recipe.eval.scorers = cheapScorers(recipe, table);
  } catch (const InputError&) {
    table = {};  // The Setup tab shows the error, beside the settings that may fix it.
  }
  if (model) {
    recipe.model = *model;
  } else {
    recipe.model.source = defaultModel(recipe, plannedTokens(recipe, table), Hardware::detect()).toStdString();
  }
  const auto isChosen = [&](const Setting& setting) {
    // LoRA is enabled in YAML by writing any of its settings, so always write one.
    return get_setting(recipe, setting.key) != default_setting(setting.key) || setting.key == "model.lora.rank";
  };
  return {.yaml = QObject::tr("# Training on %1\n\n").arg(fileName(data).simplified()) +
                  QString::fromStdString(recipe_to_yaml(recipe, isChosen)),
          .isUserFile = false,
          .isFromData = true,
          .base = std::filesystem::current_path(),
          .defaultOutput = runFolderFor(data)};
}

}  // namespace trainyard
