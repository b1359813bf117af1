#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/choices.h"

// The table of settings. YAML, overrides, validation, the form, the JSON schema and the reference page all read it.

namespace trainyard {

enum class SettingType : std::uint8_t {
  kBool,     ///< true or false. `model.lora` is one: it turns the settings below it on and off.
  kInteger,  ///< Within `range`, or `automatic`.
  kNumber,   ///< Within `range`, or `automatic`.
  kChoice,   ///< One of `choices`.
  kSource,   ///< One of `choices`, a hub name or a path: a model, a tokenizer or a chat template.
  kText,
  kPath,
  kPathList,
  kTextList,
  kIntegerList,  ///< Each within `range`, or `automatic` for an empty list.
  kNumberList,   ///< Each within `range`.
  kTextMap,      ///< "{prompt: question}". One entry has the key "data.columns.prompt".
};

struct SettingRange {
  std::optional<double> min;
  std::optional<double> max;
  bool excludes_min = false;
  bool excludes_max = false;
};

struct Setting {
  std::string key;  ///< "optimizer.lr"
  std::string label;
  std::string help;
  SettingType type = SettingType::kInteger;
  bool basic = false;  ///< Shown before the user asks for the advanced settings.
  bool required = false;
  bool live = false;  ///< `trainyard set` changes it while the run trains.
  SettingRange range;
  std::vector<std::string> choices;
  std::size_t length = 0;        ///< Of a list that has a fixed one.
  bool items_are_words = false;  ///< Of a list that may be written "a,b".
  std::string automatic;  ///< The word that leaves the value to Trainyard ("auto", "all"); empty if there is none.
  std::string condition;  ///< When it applies, in words ("with LoRA"); empty if always.
  /// Whether the setting has any effect on this recipe.
  std::function<bool(const Recipe&)> applies = [](const Recipe&) { return true; };

  /// The member as a typed value, and back. `write` takes only what recipe/values.h has checked.
  std::function<Json(const Recipe&)> read;
  std::function<void(Recipe&, const Json&)> write;

  /// The key's first part ("optimizer"); empty for `task` and `output`.
  [[nodiscard]] std::string section() const;
};

/// In the order of the form, the reference page and a written recipe.
const std::vector<Setting>& settings();

/// Throws SettingError, suggesting the nearest key.
const Setting& find_setting(const std::string& key);

/// The value as it is written after the = of an override: "0.0002", "auto", "[0.9, 0.999]". An empty list or map is "",
/// and a list of one text or path is that item. A LoRA setting has its default while LoRA is off.
std::string get_setting(const Recipe& recipe, const std::string& key);

/// The reverse. Paths are relative to `base`. Setting a key below model.lora turns LoRA on. Throws SettingError and
/// then leaves `recipe` as it was.
void set_setting(Recipe& recipe, const std::string& key, const std::string& text, const std::filesystem::path& base);

/// The same for a list, an item at a time and with no quoting, for an editor that has a line for each.
std::vector<std::string> get_setting_items(const Recipe& recipe, const std::string& key);
void set_setting_items(Recipe& recipe, const std::string& key, const std::vector<std::string>& items,
                       const std::filesystem::path& base);

/// What get_setting() gives where a recipe leaves the key out. That of `output`, which depends on the recipe's file
/// name, is "".
std::string default_setting(const std::string& key);

/// Throws SettingError if a required setting is missing, or one is out of its range. Opens no file: prepare_job() does.
void validate_recipe(const Recipe& recipe);

}  // namespace trainyard
