#include "recipe/yaml/reference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "recipe/keys.h"
#include "recipe/settings.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"

namespace trainyard {
namespace {

using enum SettingType;

constexpr std::string_view kIntroduction = R"(# Settings

<!-- Generated from core/recipe/*_settings.cpp: trainyard settings --markdown > docs/reference/settings.md -->

A recipe is a YAML file. It needs only a model and training data:

```yaml
model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16}
data:
  train: train.jsonl
```

- Paths in a recipe are relative to it, and `~` is your home folder. A model or tokenizer is a folder if one exists at
  that path or the name looks like a path (`./model`); otherwise it is a hub name.
- `key=value` after a command overrides the recipe, with paths relative to the working directory:
  `optimizer.lr=1e-4`, `'data.train=[a.jsonl, b.jsonl]'`, `data.columns.prompt=question`, `model.lora=false`.
- Unknown keys, repeated keys and unsupported values are errors.
- `auto` leaves a value to Trainyard. `trainyard check RECIPE` prints what it chooses.
- The keywords are search terms, such as a setting's names in transformers, TRL, peft, LLaMA-Factory and DeepSpeed.
  *Find a setting* in the window matches them. They are not accepted as keys, and their values may differ in meaning.
- A recipe is UTF-8, unless a byte-order mark says otherwise. Any line endings work, and so does indenting entirely with
  tabs. The limits are 4 MB and 100,000 values with aliases expanded, 32 levels of nesting, and 1000 keys per section.
- Anchors, aliases and the merge key `<<` work as in YAML 1.1. A top-level key is ignored if it begins with `x-`, or
  if it is unknown and only defines anchors that aliases use.
- `trainyard settings --schema` prints a JSON Schema for your editor.
)";

std::string shown_default(const Setting& setting) {
  std::string text = default_setting(setting.key);
  if (!text.empty()) return text;
  if (setting.key == "output") return "runs/NAME";
  return setting.required ? "(required)" : "(none)";
}

std::string full_help(const Setting& setting) {
  std::string help = setting.help;
  if (!setting.condition.empty()) help += fmt::format(" Applies {}.", setting.condition);
  if (setting.live) help += " `trainyard set` can change it during training.";
  return help;
}

Json typed(const char* type) { return {{"type", type}}; }

Json number_schema(const char* type, const SettingRange& range) {
  Json schema = typed(type);
  if (range.min) schema[range.excludes_min ? "exclusiveMinimum" : "minimum"] = *range.min;
  if (range.max) schema[range.excludes_max ? "exclusiveMaximum" : "maximum"] = *range.max;
  return schema;
}

Json list_schema(const Setting& setting, const Json& item) {
  Json schema = {{"type", "array"}, {"items", item}};
  if (setting.length != 0) schema["minItems"] = schema["maxItems"] = setting.length;
  return schema;
}

Json any_of(const Json& first, const Json& second) { return {{"anyOf", Json::array({first, second})}}; }

Json value_schema(const Setting& setting) {
  switch (setting.type) {
    case kBool:
      return typed("boolean");
    case kInteger:
      return number_schema("integer", setting.range);
    case kNumber:
      return number_schema("number", setting.range);
    case kChoice:
      return {{"enum", setting.choices}};
    case kSource:
    case kText:
    case kPath:
      return typed("string");
    case kPathList:
    case kTextList:
      return any_of(typed("string"), list_schema(setting, typed("string")));
    case kIntegerList:
      return list_schema(setting, number_schema("integer", setting.range));
    case kNumberList:
      return list_schema(setting, number_schema("number", setting.range));
    case kTextMap:
      return {{"type", "object"}, {"additionalProperties", typed("string")}};
  }
  return {};
}

Json setting_schema(const Setting& setting) {
  Json schema = value_schema(setting);
  if (!setting.automatic.empty()) schema = any_of(schema, {{"const", setting.automatic}});
  schema["title"] = setting.label;
  schema["description"] = full_help(setting);
  if (const std::string text = default_setting(setting.key); !text.empty()) {
    Recipe defaults;
    set_setting(defaults, setting.key, text, {});
    schema["default"] = setting.read(defaults);
  }
  return schema;
}

/// Returns the `properties` of the section that contains `key`, creating the section if needed.
Json& parent_properties(Json& root, const std::string& key) {
  Json* section = &root;
  for (std::size_t start = 0, dot = key.find('.'); dot != std::string::npos; dot = key.find('.', start)) {
    section = &(*section)["properties"][key.substr(start, dot - start)];
    if (section->is_null()) (*section)["type"] = "object";
    if (section->at("type") == "boolean") (*section)["type"] = Json::array({"object", "boolean", "null"});
    (*section)["additionalProperties"] = false;
    start = dot + 1;
  }
  return (*section)["properties"];
}

}  // namespace

Json recipe_schema() {
  Json root = {{"$schema", "http://json-schema.org/draft-07/schema#"},
               {"title", "Trainyard recipe"},
               {"type", "object"},
               {"additionalProperties", false}};
  root["properties"]["format"] = number_schema("integer", {.min = 1, .max = kRunFormat});
  for (const Setting& setting : settings()) {
    parent_properties(root, setting.key)[last_part(setting.key)] = setting_schema(setting);
  }
  return root;
}

std::string settings_markdown() {
  std::string page(kIntroduction);
  std::optional<std::string> section;
  for (const Setting& setting : settings()) {
    if (section != setting.section()) {
      section = setting.section();
      page += fmt::format(
          "\n## {}\n\n| Key | Default | Values | Description | Keywords |\n| --- | --- | --- | --- | --- |\n",
          section->empty() ? "Top level" : *section);
    }
    page += fmt::format("| `{}` | `{}` | {} | {} | {} |\n", setting.key, shown_default(setting),
                        describe_values(setting), full_help(setting), fmt::join(setting.keywords, ", "));
  }
  return page;
}

std::string settings_text() {
  std::string text;
  for (const Setting& setting : settings()) {
    text += fmt::format("{} = {}\n    {}\n    Takes {}.\n", setting.key, shown_default(setting), full_help(setting),
                        describe_values(setting));
    if (!setting.keywords.empty()) text += fmt::format("    Keywords: {}.\n", fmt::join(setting.keywords, ", "));
  }
  return text;
}

}  // namespace trainyard
