#include "ui/models/recipe_draft.h"

#include <algorithm>

#include "base/error.h"
#include "recipe/import/deepspeed.h"
#include "recipe/settings.h"
#include "recipe/values.h"
#include "recipe/yaml/edit.h"
#include "recipe/yaml/outline.h"
#include "recipe/yaml/recipe_yaml.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

constexpr auto kConfigKey = "deepspeed";

/// The setting that `key` is, or is an entry of. Empty if there is none.
QString settingOf(const QString& key) {
  for (const Setting& setting : settings()) {
    QString own = QString::fromStdString(setting.key);
    if (key == own || (setting.type == SettingType::kTextMap && key.startsWith(own + "."))) return own;
  }
  return {};
}

Refusal refusalOf(const InputError& error) { return Refusal::from(QString::fromUtf8(error.what())); }

}  // namespace

void RecipeDraft::reset(const QString& yaml, std::filesystem::path base, std::filesystem::path output) {
  history_ = {yaml};
  current_ = 0;
  subject_.clear();
  base_ = std::move(base);
  defaultOutput_ = std::move(output);
  proposedOutput_.clear();
  configFile_.clear();
  draft_ = {.recipe = {.output = defaultOutput_}};
  refused_.clear();
  badWords_.clear();
  read();
}

void RecipeDraft::reset(const Recipe& recipe, std::filesystem::path base) {
  reset(QString::fromStdString(recipe_to_yaml(recipe)), std::move(base), recipe.output);
}

void RecipeDraft::setDefaultOutput(std::filesystem::path output) {
  defaultOutput_ = std::move(output);
  subject_.clear();
  read();
}

void RecipeDraft::edit(const QString& key, const QString& text) {
  apply(key,
        [&](const std::string& yaml) { return with_setting(yaml, key.toStdString(), text.trimmed().toStdString()); });
}

void RecipeDraft::editItems(const QString& key, const QStringList& items) {
  std::vector<std::string> values;
  for (const QString& item : items) values.push_back(item.toStdString());
  apply(key, [&](const std::string& yaml) { return with_setting_items(yaml, key.toStdString(), values); });
}

void RecipeDraft::editAll(const QList<std::pair<QString, QString>>& changes) {
  if (changes.isEmpty()) return;
  subject_.clear();
  for (const auto& change : changes) refused_.remove(change.first);
  apply(changes.first().first, [&](std::string yaml) {
    for (const auto& [key, text] : changes) yaml = with_setting(yaml, key.toStdString(), text.toStdString());
    return yaml;
  });
  subject_.clear();
}

void RecipeDraft::editYaml(const QString& yaml, std::optional<int> line) {
  if (yaml == this->yaml()) return;
  refused_.clear();
  record(yaml, line ? QString::number(*line) : QString());
  read();
}

void RecipeDraft::apply(const QString& key, const std::function<std::string(const std::string&)>& change) {
  // Each click is a step of its own, whereas a word is one.
  const SettingType type = find_setting(key.toStdString()).type;
  const bool isTyped = type != SettingType::kBool && type != SettingType::kChoice;
  try {
    record(QString::fromStdString(change(yaml().toStdString())), isTyped ? key : QString());
    refused_.remove(key);
    if (key == "output") proposedOutput_.clear();
    if (key == kConfigKey) configFile_.clear();  // Chosen again, it is read again.
  } catch (const InputError& error) {
    refused_[key] = refusalOf(error).message;
  }
  read();
}

void RecipeDraft::record(const QString& yaml, const QString& subject) {
  if (yaml == this->yaml()) return;
  const bool joins = !subject.isEmpty() && subject == subject_;
  history_.resize(joins ? current_ : current_ + 1);
  const bool isStep = history_.isEmpty() || history_.last() != yaml;
  if (isStep) history_.append(yaml);
  current_ = history_.size() - 1;
  subject_ = isStep ? subject : QString();
}

void RecipeDraft::undo() {
  // What was typed on the way to refused text goes with it.
  if (current_ > 0 && (refused_.isEmpty() || refused_.contains(subject_))) --current_;
  refused_.clear();
  subject_.clear();
  read();
}

void RecipeDraft::redo() {
  if (!canRedo()) return;
  ++current_;
  refused_.clear();
  subject_.clear();
  read();
}

void RecipeDraft::proposeOutput(const std::filesystem::path& output) {
  if (std::exchange(proposedOutput_, output) == output) return;
  recipe_.output = output.empty() ? wantedOutput() : output;
  emit changed();
}

void RecipeDraft::read() {
  Draft draft = read_draft(yaml().toStdString(), defaultOutput_);
  problems_ = draft.problems;
  blamed_ = {};
  if (draft.is_readable) {
    if (draft.recipe.output != wantedOutput()) proposedOutput_.clear();
    draft_ = std::move(draft);
    findBadWords();
  }
  recipe_ = draft_.recipe;
  if (!proposedOutput_.empty()) recipe_.output = proposedOutput_;
  if (recipe_.deepspeed != configFile_) loadConfig();
  validate();
  // A field that no longer applies is hidden, so its error could not be fixed.
  refused_.removeIf([this](auto entry) { return !find_setting(entry.key().toStdString()).applies(recipe_); });
  emit changed();
}

void RecipeDraft::findBadWords() {
  badWords_.clear();
  if (draft_.problems.empty()) return;
  const YamlOutline outline(yaml().toStdString());
  for (const DraftProblem& problem : draft_.problems) {
    const auto found = outline.values.find(problem.key);
    if (found == outline.values.end() || found->second.is_structured()) continue;
    const std::string word = found->second.is_null() ? "" : scalar_text(found->second);
    badWords_[QString::fromStdString(problem.key)] = QString::fromStdString(word);
  }
}

void RecipeDraft::validate() {
  if (!configFile_.empty() && !configError_.isEmpty()) addProblem({kConfigKey, configError_});
  try {
    if (!configFile_.empty() && config_) {
      std::set<std::string> stated;
      for (const auto& [key, line] : draft_.lines) stated.insert(key);
      apply_deepspeed(recipe_, *config_, stated);
    }
    if (problems_.empty()) validate_recipe(recipe_);
  } catch (const InputError& error) {
    const Refusal refusal = refusalOf(error);
    addProblem({refusal.key.isEmpty() ? kConfigKey : refusal.key, refusal.message});
  }
}

void RecipeDraft::loadConfig() {
  configFile_ = recipe_.deepspeed;
  config_.reset();
  configError_.clear();
  if (configFile_.empty()) return;
  const auto load = [this, file = configFile_, base = base_]() -> Continuation {
    return [this, file,
            config = std::make_shared<const DeepSpeedConfig>(read_deepspeed_config(resolve_path(file, base)))] {
      if (file != configFile_) return;
      config_ = config;
      if (subject_ == kConfigKey) adoptConfig();
      read();
    };
  };
  inBackground(this, load, [this, file = configFile_](const QString& message) {
    if (file != configFile_) return;
    configError_ = message;
    read();
  });
}

/// Who has just chosen a config means it to replace what the recipe says, and not to contradict it.
void RecipeDraft::adoptConfig() {
  try {
    Recipe adopted = draft_.recipe;
    apply_deepspeed(adopted, *config_, {});
    std::string text = yaml().toStdString();
    for (const Setting& setting : settings()) {
      if (!draft_.lines.contains(setting.key) || setting.read(adopted) == setting.read(draft_.recipe)) continue;
      text = with_setting(text, setting.key, get_setting(adopted, setting.key));
    }
    record(QString::fromStdString(text), kConfigKey);
  } catch (const InputError&) {
    return;  // validate() reports whatever still stands in the way.
  }
}

void RecipeDraft::addProblem(const Refusal& refusal) {
  problems_.push_back({refusal.key.toStdString(), lineOf(refusal.key), refusal.message.toStdString()});
}

QString RecipeDraft::blame(const Refusal& refusal) {
  QString key = settingOf(refusal.key);
  if (key.isEmpty() && blamed_.key.isEmpty()) return {};
  blamed_ = {key, refusal.message};
  emit changed();
  return key;
}

QString RecipeDraft::text(const QString& key) const {
  return badWords_.value(key, QString::fromStdString(get_setting(recipe_, key.toStdString())));
}

QStringList RecipeDraft::items(const QString& key) const {
  QStringList items;
  for (const std::string& item : get_setting_items(recipe_, key.toStdString()))
    items.append(QString::fromStdString(item));
  return items;
}

QString RecipeDraft::error(const QString& key) const {
  if (refused_.contains(key)) return refused_[key];
  for (const DraftProblem& problem : problems()) {
    if (settingOf(QString::fromStdString(problem.key)) == key) return QString::fromStdString(problem.message);
  }
  return {};
}

std::vector<DraftProblem> RecipeDraft::problems() const {
  if (!problems_.empty() || blamed_.key.isEmpty()) return problems_;
  return {{blamed_.key.toStdString(), lineOf(blamed_.key), blamed_.message.toStdString()}};
}

int RecipeDraft::lineOf(const QString& key) const {
  const auto found = draft_.lines.find(key.toStdString());
  return found == draft_.lines.end() ? 0 : found->second;
}

QString RecipeDraft::obstacle() const {
  if (!refused_.isEmpty()) return Refusal{refused_.firstKey(), refused_.first()}.text();
  if (problems_.empty()) return configFile_.empty() || config_ ? QString() : tr("Reading the DeepSpeed config…");
  const DraftProblem& problem = problems_.front();
  const Refusal refusal{QString::fromStdString(problem.key), QString::fromStdString(problem.message)};
  return problem.key.empty() ? tr("Line %1: %2").arg(problem.line).arg(refusal.message) : refusal.text();
}

}  // namespace trainyard
