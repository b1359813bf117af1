#include "ui/models/recipe_draft.h"

#include <algorithm>

#include "base/error.h"
#include "recipe/deepspeed.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

/// The setting that `key` is, or is an entry of. Empty if there is none.
QString settingOf(QString key) {
  while (!key.isEmpty() && std::ranges::count(settings(), key.toStdString(), &Setting::key) == 0) {
    key = key.section('.', 0, -2);
    if (!key.contains('.')) return {};
  }
  return key;
}

/// A setting that was at its default stays there, as the rate does when LoRA is turned on or off.
void followDefaults(const Recipe& before, Recipe& after, const std::string& edited) {
  for (const Setting& setting : settings()) {
    if (setting.key == edited || !setting.applies(before) || !setting.applies(after)) continue;
    const std::string was = default_setting(before, setting.key);
    const std::string is = default_setting(after, setting.key);
    if (was != is && get_setting(before, setting.key) == was) set_setting(after, setting.key, is, {});
  }
}

}  // namespace

void RecipeDraft::reset(Recipe recipe, std::filesystem::path base) {
  recipe_ = std::move(recipe);
  base_ = std::move(base);
  refused_.clear();
  keptRevision_ = ++revision_;
  validate();
  emit changed();
}

void RecipeDraft::edit(const QString& key, const QString& text) {
  apply(key, [&](Recipe& recipe) { set_setting(recipe, key.toStdString(), text.trimmed().toStdString(), base_); });
}

void RecipeDraft::editItems(const QString& key, const QStringList& items) {
  std::vector<std::string> values;
  for (const QString& item : items) values.push_back(item.toStdString());
  apply(key, [&](Recipe& recipe) { set_setting_items(recipe, key.toStdString(), values, base_); });
}

void RecipeDraft::apply(const QString& key, const std::function<void(Recipe&)>& change) {
  try {
    Recipe edited = recipe_;
    change(edited);
    followDefaults(recipe_, edited, key.toStdString());
    // Every field shows its value, so here a config replaces them rather than contradicts them.
    if (edited.deepspeed != recipe_.deepspeed && !edited.deepspeed.empty()) {
      apply_deepspeed(edited, read_deepspeed_config(edited.deepspeed), {});
    }
    recipe_ = std::move(edited);
    refused_.remove(key);
  } catch (const InputError& error) {
    refused_[key] = Refusal::from(QString::fromUtf8(error.what())).message;
  }
  // A field that no longer applies is hidden, so its error could not be mended.
  refused_.removeIf([this](auto entry) { return !find_setting(entry.key().toStdString()).applies(recipe_); });
  ++revision_;
  validate();
  emit changed();
}

void RecipeDraft::proposeOutput(const std::filesystem::path& output) {
  recipe_.output = output;
  emit changed();
}

void RecipeDraft::validate() {
  blamed_ = {};
  invalid_ = {};
  try {
    validate_recipe(recipe_);
  } catch (const InputError& error) {
    invalid_ = Refusal::from(QString::fromUtf8(error.what()));
  }
}

bool RecipeDraft::blame(const Refusal& refusal) {
  const QString key = settingOf(refusal.key);
  if (key.isEmpty()) return false;
  blamed_ = {key, refusal.message};
  emit changed();
  emit blamed(key);
  return true;
}

QString RecipeDraft::text(const QString& key) const {
  return QString::fromStdString(get_setting(recipe_, key.toStdString()));
}

QStringList RecipeDraft::items(const QString& key) const {
  QStringList items;
  for (const std::string& item : get_setting_items(recipe_, key.toStdString()))
    items.append(QString::fromStdString(item));
  return items;
}

QString RecipeDraft::error(const QString& key) const {
  if (refused_.contains(key)) return refused_[key];
  if (settingOf(invalid_.key) == key) return invalid_.message;
  return blamed_.key == key ? blamed_.message : QString();
}

QString RecipeDraft::obstacle() const {
  return refused_.isEmpty() ? invalid_.text() : Refusal{refused_.firstKey(), refused_.first()}.text();
}

void RecipeDraft::markKept(int revision) {
  keptRevision_ = std::max(keptRevision_, revision);
  emit changed();
}

}  // namespace trainyard
