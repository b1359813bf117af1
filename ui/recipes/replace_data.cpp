#include "ui/recipes/replace_data.h"

#include <QObject>
#include <algorithm>

#include "base/system.h"
#include "recipe/draft.h"
#include "recipe/settings.h"
#include "recipe/yaml/edit.h"
#include "recipe/yaml/recipe_yaml.h"
#include "ui/support/format.h"

namespace trainyard {
namespace {

bool startsWithAny(const std::string& key, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return key.starts_with(start); });
}

bool describesData(const std::string& key) { return startsWithAny(key, {"data.", "generate."}); }

bool isTunedToData(const std::string& key) {
  return startsWithAny(key, {"train.epochs", "train.max_steps", "train.batch_size", "train.validate_every",
                             "train.early_stopping.", "optimizer.lr", "schedule."});
}

/// A copy of a shipped recipe still names the shipped files.
bool namesShippedData(const Recipe& recipe, const std::filesystem::path& base) {
  const std::string shipped = std::filesystem::weakly_canonical(sibling_path("configs")).string() + "/";
  return std::ranges::any_of(recipe.data.train, [&](const std::filesystem::path& source) {
    return (base / source).lexically_normal().string().starts_with(shipped);
  });
}

/// Regenerates the YAML, because its comments describe the shipped data too. The user's edits are kept.
std::string withoutShippedData(const Draft& shipped, const Draft& edited, const QString& path) {
  const auto keep = [&](const Setting& setting) {
    const std::string& key = setting.key;
    // LoRA is enabled in YAML by writing any of its settings, so always write one.
    if (key == "model.lora.rank") return true;
    if (!edited.lines.contains(key)) return false;
    const bool isEdit = setting.read(edited.recipe) != setting.read(shipped.recipe);
    return isEdit || !(describesData(key) || isTunedToData(key));
  };
  return QObject::tr("# Training on %1\n\n").arg(fileName(path).simplified()).toStdString() +
         recipe_to_yaml(edited.recipe, keep);
}

}  // namespace

QString withReplacedData(const RecipeFile& file, const QString& yaml, const QString& path) {
  std::string text = yaml.toStdString();
  const Draft edited = read_draft(text, {});
  const Draft opened = read_draft(file.yaml.toStdString(), {});
  const bool isShipped = !file.isUserFile && !file.isFromRun;
  if (isShipped && edited.is_readable) text = withoutShippedData(opened, edited, path);

  const bool hasShippedData = !isShipped && namesShippedData(edited.recipe, file.base);
  for (const Setting& setting : settings()) {
    const std::string& key = setting.key;
    const auto chosen = file.chosen.find(key);
    const bool wasChosenForData = (describesData(key) || isTunedToData(key)) && chosen != file.chosen.end() &&
                                  chosen->second == get_setting(edited.recipe, key);
    const bool resets =
        key == "data.weights" || key == "data.skip_steps" || wasChosenForData || (hasShippedData && describesData(key));
    if (!resets || key == "data.train" || !edited.lines.contains(key)) continue;
    const std::string defaultValue = default_setting(key);
    if (get_setting(edited.recipe, key) != defaultValue) text = with_setting(text, key, defaultValue);
  }
  return QString::fromStdString(with_setting_items(text, "data.train", {path.toStdString()}));
}

}  // namespace trainyard
