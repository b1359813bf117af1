#include "recipe/settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "recipe/draft.h"
#include "recipe/keys.h"
#include "recipe/step_ranges.h"
#include "recipe/table.h"
#include "recipe/values.h"

namespace trainyard {
namespace {

using enum SettingType;

const Setting* setting_named(const std::string& key) {
  const auto found = std::ranges::find(settings(), key, &Setting::key);
  return found == settings().end() ? nullptr : &*found;
}

/// Suggests a key for a typo. Tries the right name in the wrong section, another library's name for the setting, an
/// abbreviation, a misspelling, and the label used as a key.
std::optional<std::string> nearest_key(const std::string& key) {
  const std::string name = last_part(key);
  const std::string parent = key.substr(0, key.size() - name.size());
  std::vector<std::string> keys;
  std::vector<std::string> siblings;
  std::vector<std::string> names;
  std::vector<std::string> labels;
  for (const Setting& setting : settings()) {
    keys.push_back(setting.key);
    names.push_back(last_part(setting.key));
    labels.push_back(setting.label);
    if (!setting.key.starts_with(parent)) continue;
    siblings.push_back(setting.key.substr(parent.size(), setting.key.find('.', parent.size()) - parent.size()));
  }
  const auto key_of = [&](const std::vector<std::string>& words, const std::string& word) {
    return keys.at(std::ranges::find(words, word) - words.begin());
  };
  if (std::ranges::count(names, name) == 1) return key_of(names, name);
  // Before any guess by spelling, which would send peft's target_modules to train_modules.
  const auto has_keyword = [&](const Setting& setting) { return std::ranges::count(setting.keywords, name) > 0; };
  if (std::ranges::count_if(settings(), has_keyword) == 1) return std::ranges::find_if(settings(), has_keyword)->key;
  for (const std::string& sibling : siblings) {
    if (!name.empty() && sibling.starts_with(name)) return parent + sibling;
  }
  if (const auto sibling = closest_match(name, siblings)) return parent + *sibling;
  if (const auto label = closest_match(name, labels)) return key_of(labels, *label);
  if (const auto other = closest_match(name, names); other && !siblings.empty()) return key_of(names, *other);
  return closest_match(key, keys);
}

[[noreturn]] void throw_unknown_key(const std::string& key) {
  for (const Setting& setting : settings()) {
    if (setting.key.starts_with(key + ".")) {
      throw SettingError(
          key, fmt::format("This is a section, not a setting. Put its settings below it, as in {}.", setting.key));
    }
  }
  const std::optional<std::string> nearest = nearest_key(key);
  throw SettingError(key, nearest ? fmt::format("There is no such setting. Did you mean {}?", *nearest)
                                  : "There is no such setting. `trainyard settings` lists them all.");
}

/// Returns the map setting that `key` is an entry of (data.columns for data.columns.prompt), or null.
const Setting* parent_map(const std::string& key) {
  const Setting* parent = setting_named(key.substr(0, key.rfind('.')));
  return parent != nullptr && parent->key != key && parent->type == kTextMap ? parent : nullptr;
}

bool is_list(const Setting& setting) {
  return setting.type == kPathList || setting.type == kTextList || setting.type == kIntegerList ||
         setting.type == kNumberList;
}

bool is_null_text(const std::string& text) { return text.empty() || text == "null"; }

Json raw_from_text(const std::string& key, const std::string& text) {
  if (parent_map(key) != nullptr) return is_null_text(text) ? Json() : Json(text);
  const Setting& setting = find_setting(key);
  if (is_null_text(text)) return nullptr;
  if (setting.type == kTextMap || (is_list(setting) && text.starts_with('['))) return parse_yaml_value(key, text);
  return text;
}

void validate_piecewise(const ScheduleSettings& schedule) {
  if (std::ranges::adjacent_find(schedule.boundaries, std::greater_equal()) != schedule.boundaries.end()) {
    throw SettingError("schedule.boundaries", "Each boundary must be larger than the one before it.");
  }
  if (schedule.values.size() != schedule.boundaries.size() + 1) {
    throw SettingError(
        "schedule.values",
        fmt::format("A piecewise schedule needs one more value than boundaries. Expected {}, but found {}.",
                    schedule.boundaries.size() + 1, schedule.values.size()));
  }
}

void validate_speech(const Recipe& recipe) {
  if (recipe.model.encoder.empty()) {
    throw SettingError("model.encoder", "The speech task needs an audio encoder, such as openai/whisper-tiny.");
  }
  for (const std::string& part : recipe.model.audio.freeze) {
    if (part == "encoder" || part == "adapter" || part == "llm") continue;
    throw SettingError("model.audio.freeze", fmt::format("Unknown part '{}'. Use encoder, adapter or llm.", part));
  }
  if (recipe.data.max_seconds != kAutomatic && recipe.data.min_seconds > recipe.data.max_seconds) {
    throw SettingError("data.min_seconds", "This is greater than data.max_seconds, so no clip would be left.");
  }
}

}  // namespace

std::string Setting::section() const { return key == "task" || key == "output" ? "" : key.substr(0, key.find('.')); }

const Setting& find_setting(const std::string& key) {
  const Setting* setting = setting_named(key);
  if (setting == nullptr) throw_unknown_key(key);
  return *setting;
}

void assign_setting(Recipe& recipe, const std::string& key, const Json& raw, const fs::path& base) {
  if (const Setting* map = parent_map(key)) {
    Json entries = map->read(recipe);
    entries[last_part(key)] = raw;
    if (raw.is_null()) entries.erase(last_part(key));
    map->write(recipe, checked_value(*map, entries, base));
    return;
  }
  const Setting& setting = find_setting(key);
  const bool removes_lora = key == kLoraKey && raw.is_null();
  setting.write(recipe, removes_lora ? Json(false) : checked_value(setting, raw, base));
}

std::string get_setting(const Recipe& recipe, const std::string& key) {
  const Json value = find_setting(key).read(recipe);
  if (!value.is_structured()) return scalar_text(value);
  if (value.empty()) return "";
  if (value.is_array() && value.size() == 1 && value.front().is_string()) {
    std::string item = scalar_text(value.front());
    if (!item.starts_with('[') && !is_null_text(item)) return item;
  }
  return value_to_yaml(value);
}

void set_setting(Recipe& recipe, const std::string& key, const std::string& text, const fs::path& base) {
  assign_setting(recipe, key, raw_from_text(key, text), base);
}

std::vector<std::string> get_setting_items(const Recipe& recipe, const std::string& key) {
  const Json value = find_setting(key).read(recipe);
  std::vector<std::string> items;
  if (value.is_array()) std::ranges::transform(value, std::back_inserter(items), scalar_text);
  return items;
}

void set_setting_items(Recipe& recipe, const std::string& key, const std::vector<std::string>& items,
                       const fs::path& base) {
  assign_setting(recipe, key, items, base);
}

std::string default_setting(const std::string& key) { return get_setting(Recipe(), key); }

std::vector<ResolvedDefault> apply_default_rules(Recipe& recipe, std::span<const Setting> table) {
  std::vector<ResolvedDefault> resolved;
  for (const Setting& setting : table) {
    if (!setting.default_rule || !setting.applies(recipe) || setting.read(recipe) != setting.automatic) continue;
    const RuleDefault choice = setting.default_rule(recipe);
    setting.write(recipe, checked_value(setting, choice.value, kPathsAsWritten));
    resolved.push_back({setting.key, choice.reason});
  }
  return resolved;
}

void validate_recipe(const Recipe& recipe) {
  for (const Setting& setting : settings()) {
    const Json value = setting.read(recipe);
    if (setting.required && (value.empty() || scalar_text(value).empty())) {
      throw SettingError(setting.key, "This setting is required. " + setting.help);
    }
    checked_value(setting, value, kPathsAsWritten);
  }
  if (recipe.model.quantize != Quantization::kNone && !recipe.model.lora) {
    throw SettingError("model.quantize", "Quantized weights cannot be trained. Add model.lora, or set this to none.");
  }
  if (recipe.task == Task::kSpeech) {
    validate_speech(recipe);
  } else if (!recipe.model.encoder.empty()) {
    throw SettingError("model.encoder",
                       "Only the speech task has an encoder. Set task: speech, or remove this setting.");
  }
  table::validate_objective(recipe);
  std::ignore = StepRanges(recipe.data.skip_steps);
  if (recipe.schedule.type == ScheduleType::kPiecewise) validate_piecewise(recipe.schedule);
  if (const LossScaleSettings& scale = recipe.train.loss_scale; scale.dynamic && scale.initial < scale.min) {
    throw SettingError("train.loss_scale.initial",
                       fmt::format("This is less than train.loss_scale.min. Use {} or more.", scale.min));
  }
}

}  // namespace trainyard
