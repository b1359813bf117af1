#include "run/changes.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/versioned.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

std::string live_keys() {
  std::vector<std::string> keys;
  for (const Setting& setting : settings()) {
    if (setting.live) keys.push_back(setting.key);
  }
  return fmt::format("{}", fmt::join(keys, ", "));
}

}  // namespace

ChangeList::ChangeList(const Json& json) {
  for (const Json& one : json) changes_.push_back({one.at("step"), one.at("key"), one.at("from"), one.at("to")});
}

ChangeList ChangeList::read(const fs::path& run) {
  const fs::path file = run / run_files::kChanges;
  return fs::exists(file) ? read_fields(file, [](const Json& json) { return ChangeList(json); }) : ChangeList();
}

void ChangeList::write(const fs::path& run) const {
  if (!changes_.empty()) replace_file(run / run_files::kChanges, json_document(to_json()));
}

Json ChangeList::to_json() const {
  Json json = Json::array();
  for (const Change& one : changes_) {
    json.push_back({{"step", one.step}, {"key", one.key}, {"from", one.from}, {"to", one.to}});
  }
  return json;
}

Recipe ChangeList::recipe_after(std::int64_t step, Recipe latest) const {
  for (const Change& change : std::views::reverse(changes_)) {
    if (change.step > step) set_setting(latest, change.key, change.from, {});
  }
  return latest;
}

bool ChangeList::has_any_at(std::int64_t step) const { return std::ranges::count(changes_, step, &Change::step) > 0; }

void ChangeList::add(std::int64_t step, const Recipe& latest, const std::vector<std::string>& overrides) {
  const Recipe before = recipe_after(step, latest);
  const Recipe after = with_overrides(before, overrides);
  Json changed = differences(before, after);
  changed.update(differences(latest, with_overrides(latest, overrides)));
  for (const Setting& setting : settings()) {
    if (!setting.live || !changed.contains(setting.key)) continue;
    std::erase_if(changes_, [&](const Change& change) { return change.key == setting.key && change.step > step; });
    changes_.push_back({step, setting.key, get_setting(before, setting.key), get_setting(after, setting.key)});
  }
}

Json differences(const Recipe& before, const Recipe& after) {
  Json changes = Json::object();
  for (const Setting& setting : settings()) {
    const Json value = setting.read(after);
    if (value != setting.read(before)) changes[setting.key] = value;
  }
  return changes;
}

void require_live_change(const Recipe& recipe, const std::vector<std::string>& overrides) {
  const Json changes = differences(recipe, with_overrides(recipe, overrides));
  for (const auto& [key, value] : changes.items()) {
    const Setting& setting = find_setting(key);
    if (!setting.live) {
      throw SettingError(key, fmt::format("This cannot change while the run is live. Stop the run, and resume it with "
                                          "the new value. These settings can change: {}.",
                                          live_keys()));
    }
    if (!setting.applies(recipe)) {
      throw SettingError(key, fmt::format("This has no effect on this run. It applies {}.", setting.condition));
    }
    if (value == "auto") throw SettingError(key, "auto is chosen when a run starts or resumes. Give a number.");
  }
}

}  // namespace trainyard
