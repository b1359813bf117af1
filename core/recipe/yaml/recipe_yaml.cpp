#include "recipe/yaml/recipe_yaml.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/versioned.h"
#include "recipe/draft.h"
#include "recipe/import/deepspeed.h"
#include "recipe/keys.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/values.h"
#include "recipe/yaml/document.h"

namespace trainyard {
namespace {

constexpr const char* kFormatKey = "format";

// No setting nests deeper than one list or map, so anything truncated here is rejected later anyway.
Json raw_value(const std::string& key, const YAML::Node& node, int depth = 0) {
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) return node.Scalar();

  Json value = node.IsMap() ? Json::object() : Json::array();
  if (depth > 1) return value;
  for (const auto& item : node) {
    if (node.IsSequence()) {
      value.push_back(raw_value(key, item, depth + 1));
    } else if (value.contains(item.first.Scalar())) {
      throw SettingError(key + "." + item.first.Scalar(), "This key appears twice. Remove one.");
    } else {
      value[item.first.Scalar()] = raw_value(key, item.second, depth + 1);
    }
  }
  return value;
}

YAML::Node load_value(const std::string& key, const std::string& text) {
  try {
    return load_yaml_value(text);
  } catch (const YamlError& error) {
    throw SettingError(key, fmt::format("Cannot read {}. {}", text, error.what()));
  }
}

/// Applies one YAML document or one override on top of a recipe.
class Layer {
 public:
  /// `source` names the document in errors, and is empty for an override.
  Layer(Recipe& recipe, fs::path base, std::string source)
      : recipe_(&recipe), base_(std::move(base)), source_(std::move(source)) {}

  /// Records each key's line and each invalid setting in `draft` instead of throwing.
  explicit Layer(Draft& draft) : recipe_(&draft.recipe), base_(kPathsAsWritten), draft_(&draft) {}

  [[nodiscard]] const std::set<std::string>& keys() const { return keys_; }

  void apply_document(const std::string& text) {
    const YAML::Node root = load_document(text);
    if (root.IsNull()) return;
    if (!root.IsMap())
      throw FileError(source_, root.Mark().line + 1, "A recipe must be a mapping of `key: value` lines.");
    // Check the format first, because a newer one may have unknown keys.
    if (const YAML::Node format = root[kFormatKey]) check_format(format);
    apply_section("", root);
  }

  void apply_override(const std::string& assignment) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw InputError(
          fmt::format("Cannot read \"{}\" as a setting. Write key=value, as in optimizer.lr=1e-4.", assignment));
    }
    const std::string key = assignment.substr(0, equals);
    const std::string text = assignment.substr(equals + 1);
    if (is_section(key) && text.starts_with('{')) {
      apply_entry(key, load_value(key, text), 0);
    } else {
      set_setting(*recipe_, key, text, base_);
      keys_.insert(key);
    }
  }

 private:
  [[nodiscard]] YAML::Node load_document(const std::string& text) const {
    try {
      return load_yaml_document(text);
    } catch (const YamlError& error) {
      throw FileError(source_, error.line(), error.what());
    }
  }

  void check_format(const YAML::Node& node) const {
    if (const int format = node.as<int>(0); format < 1 || format > kRunFormat) {
      throw FileError(source_, node.Mark().line + 1, newer_format_problem(node.Scalar(), kRunFormat));
    }
  }

  void apply_section(const std::string& prefix, const YAML::Node& section) {
    for (const auto& entry : section) {
      const std::string key = prefix + entry.first.Scalar();
      if (key != kFormatKey && !is_extension_key(key)) apply_entry(key, entry.second, entry.first.Mark().line + 1);
    }
  }

  void apply_entry(const std::string& key, const YAML::Node& node, int line) {
    const bool opens_section = is_section(key) && (node.IsMap() || (node.IsNull() && key != kLoraKey));
    if (draft_ != nullptr) draft_->lines[key] = line;
    try {
      if (!keys_.insert(key).second) throw SettingError(key, "This key appears twice. Remove one.");
      if (!opens_section) assign_setting(*recipe_, key, raw_value(key, node), base_);
    } catch (const SettingError& error) {
      if (draft_ != nullptr) {
        draft_->problems.push_back({error.key(), line, error.problem()});
        return;
      }
      if (source_.empty()) throw;
      throw SettingError(error.key(), fmt::format("{} ({}:{})", error.problem(), source_, line));
    }
    if (!opens_section) return;
    if (key == kLoraKey) assign_setting(*recipe_, key, true, base_);
    apply_section(key + ".", node);
  }

  Recipe* recipe_;
  fs::path base_;
  std::string source_;
  std::set<std::string> keys_;
  Draft* draft_ = nullptr;
};

/// Returns the keys that the overrides set.
std::set<std::string> apply_overrides(Recipe& recipe, const std::vector<std::string>& overrides) {
  std::set<std::string> keys;
  for (const std::string& assignment : overrides) {
    Layer layer(recipe, fs::current_path(), "");
    layer.apply_override(assignment);
    keys.insert(layer.keys().begin(), layer.keys().end());
  }
  return keys;
}

struct Document {
  std::string text;
  fs::path base;
  std::string source;
  std::string name;
};

Recipe build_recipe(const Document& document, const std::vector<std::string>& overrides) {
  Recipe recipe;
  recipe.output = fs::current_path() / "runs" / document.name;
  Layer layer(recipe, fs::absolute(document.base), document.source);
  layer.apply_document(document.text);
  std::set<std::string> explicit_keys = apply_overrides(recipe, overrides);
  explicit_keys.insert(layer.keys().begin(), layer.keys().end());
  if (!recipe.deepspeed.empty()) apply_deepspeed(recipe, read_deepspeed_config(recipe.deepspeed), explicit_keys);
  return recipe;
}

Recipe validated(Recipe recipe) {
  validate_recipe(recipe);
  return recipe;
}

}  // namespace

Json parse_yaml_value(const std::string& key, const std::string& text) { return raw_value(key, load_value(key, text)); }

Recipe read_recipe(const fs::path& file, const std::vector<std::string>& overrides) {
  if (file.empty()) return validated(partial_recipe(overrides));
  constexpr std::array kDataExtensions = {".csv", ".tsv", ".jsonl", ".parquet"};
  if (std::ranges::count(kDataExtensions, file.extension()) > 0) {
    throw FileError(file, "This is a data file, not a recipe. Write a YAML recipe that names it in data.train.");
  }
  return validated(build_recipe({.text = read_settings_file(file),
                                 .base = fs::absolute(file).parent_path(),
                                 .source = file.string(),
                                 .name = file.stem().string()},
                                overrides));
}

Recipe parse_recipe(const std::string& text, const fs::path& base, const std::string& name) {
  return validated(
      build_recipe({.text = text, .base = base.empty() ? "." : base, .source = "recipe", .name = name}, {}));
}

Draft read_draft(const std::string& text, const fs::path& output) {
  Draft draft{.recipe = {.output = output}};
  try {
    Layer(draft).apply_document(text);
  } catch (const FileError& error) {
    return {.recipe = {.output = output},
            .problems = {{"", static_cast<int>(error.info().line), error.info().problem}},
            .is_readable = false};
  }
  return draft;
}

Recipe partial_recipe(const std::vector<std::string>& overrides) {
  return build_recipe({.base = ".", .name = "run"}, overrides);
}

Recipe with_overrides(Recipe recipe, const std::vector<std::string>& overrides) {
  const fs::path config = recipe.deepspeed;
  apply_overrides(recipe, overrides);
  if (recipe.deepspeed != config) {
    throw SettingError("deepspeed",
                       "A DeepSpeed config is read only when a run first starts. Override its settings by key instead: "
                       "`trainyard import` lists them.");
  }
  return validated(std::move(recipe));
}

std::string recipe_to_yaml(const Recipe& recipe) {
  return recipe_to_yaml(recipe, [](const Setting&) { return true; });
}

std::string recipe_to_yaml(const Recipe& recipe, const std::function<bool(const Setting&)>& is_wanted) {
  std::string text;
  std::string previous;
  for (const Setting& setting : settings()) {
    if (!is_wanted(setting)) continue;
    // With LoRA on, write its settings but not the switch. With LoRA off, write only the switch, since any of its
    // settings would turn it on.
    const bool is_lora = setting.key.starts_with(kLoraKey);
    if (is_lora && (setting.key == kLoraKey) == recipe.model.lora.has_value()) continue;

    std::string indent;
    std::size_t start = 0;
    for (std::size_t dot = setting.key.find('.'); dot != std::string::npos; dot = setting.key.find('.', start)) {
      const bool is_open = previous.starts_with(setting.key.substr(0, dot + 1));
      if (!is_open) text += fmt::format("{}{}:\n", indent, setting.key.substr(start, dot - start));
      indent += "  ";
      start = dot + 1;
    }
    const Json value = setting.key == kLoraKey ? Json() : setting.read(recipe);
    text += fmt::format("{}{}: {}\n", indent, setting.key.substr(start), value_to_yaml(value));
    previous = setting.key;
  }
  return text;
}

}  // namespace trainyard
