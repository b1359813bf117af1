#pragma once

#include <algorithm>
#include <optional>
#include <type_traits>
#include <vector>

#include "recipe/recipe.h"
#include "recipe/settings.h"

// Builds the settings table. Each section's rows are in <section>_settings.cpp, beside the header with its members. A
// row names its member, describes it (see Setting in settings.h), and may say when it applies:
//
//   table.add(+[](Recipe& r) -> auto& { return r.train.epochs; }, {
//       .key = "train.epochs", .label = "Epochs", .help = "Passes over the training data.",
//       .keywords = {"num_train_epochs"}, .type = kInteger, .range = kCountFromOne});
//
// A constant default is the member's initialiser. If the default depends on other settings, initialise the member to
// kAutomatic and give the row `.automatic = "auto"` and a rule. The member stays kAutomatic where the row does not
// apply.
//
//       .default_rule = [](const Recipe& r) { return RuleDefault{r.task == Task::kImage ? 0.1 : 0.0, "The reason."}; }

namespace trainyard::table {

constexpr SettingRange kPositive = {.min = 0, .excludes_min = true};
constexpr SettingRange kNonNegative = {.min = 0};
constexpr SettingRange kZeroToOne = {.min = 0, .max = 1};
constexpr SettingRange kZeroToBelowOne = {.min = 0, .max = 1, .excludes_max = true};
// The upper bounds keep the product of two counts, such as epochs and samples, within 64 bits.
constexpr SettingRange kCount = {.min = 0, .max = 1e9};
constexpr SettingRange kCountFromOne = {.min = 1, .max = 1e9};

/// When a setting has an effect. `words` completes the sentence "It applies ...".
struct Condition {
  const char* words;
  bool (*holds)(const Recipe&);
};

constexpr Condition kAlways = {"", [](const Recipe&) { return true; }};
constexpr Condition kWithText = {"with text", [](const Recipe& r) { return r.task != Task::kImage; }};
constexpr Condition kWithChats = {"with any text task but pretrain",
                                  [](const Recipe& r) { return has_chat_rows(r.task); }};
constexpr Condition kWithLabels = {"with task sft, pretrain, image or speech",
                                   [](const Recipe& r) { return is_supervised(r.task); }};
constexpr Condition kWithValidation = {"with validation data", [](const Recipe& r) {
                                         return !r.data.validation.empty() || r.data.validation_fraction > 0;
                                       }};
constexpr Condition kWithSpeech = {"with task speech", [](const Recipe& r) { return r.task == Task::kSpeech; }};
constexpr Condition kWithTextOnly = {"with any text task",
                                     [](const Recipe& r) { return kWithText.holds(r) && !kWithSpeech.holds(r); }};

// Conversion between a member and its typed value. An enum maps to the entry of `choices` at its own index. kAutomatic,
// an empty optional and an empty list map to `automatic`.

template <typename Value>
Json to_value(const Value& member, const Setting& setting) {
  if constexpr (std::is_enum_v<Value>) {
    return setting.choices.at(static_cast<std::size_t>(member));
  } else if constexpr (std::is_signed_v<Value>) {
    return member == kAutomatic && !setting.automatic.empty() ? Json(setting.automatic) : Json(member);
  } else {
    return member;
  }
}

template <typename Value>
Json to_value(const std::optional<Value>& member, const Setting& setting) {
  return member ? Json(*member) : Json(setting.automatic);
}

template <typename Item>
Json to_value(const std::vector<Item>& member, const Setting& setting) {
  return member.empty() && !setting.automatic.empty() ? Json(setting.automatic) : Json(member);
}

template <typename Value>
void from_value(Value& member, const Json& value, const Setting& setting) {
  if constexpr (std::is_enum_v<Value>) {
    member = static_cast<Value>(std::ranges::find(setting.choices, value.get<std::string>()) - setting.choices.begin());
  } else if constexpr (std::is_signed_v<Value>) {
    member = value.is_string() ? kAutomatic : value.get<Value>();
  } else {
    member = value.get<Value>();
  }
}

template <typename Value>
void from_value(std::optional<Value>& member, const Json& value, const Setting& /*setting*/) {
  member = value.is_string() ? std::nullopt : std::optional(value.get<Value>());
}

template <typename Item>
void from_value(std::vector<Item>& member, const Json& value, const Setting& /*setting*/) {
  member = value.is_string() ? std::vector<Item>() : value.get<std::vector<Item>>();
}

struct Table {
  std::vector<Setting> rows;

  /// Adds a row that has its own `read` and `write`.
  void add(Setting row, Condition condition = kAlways);

  /// Adds a row for the member that `locate` returns. A plain function pointer means one instantiation per member type.
  template <typename Value>
  void add(Value& (*locate)(Recipe&), const Setting& row, Condition condition = kAlways) {
    Setting bound = row;
    bound.read = [locate, row](const Recipe& recipe) {
      // A copy, because locating a LoRA setting enables LoRA.
      Recipe copy = recipe;
      return to_value(locate(copy), row);
    };
    bound.write = [locate, row](Recipe& recipe, const Json& value) { from_value(locate(recipe), value, row); };
    add(std::move(bound), condition);
  }
};

void add_model_section(Table& table);
void add_data_section(Table& table);
void add_objective_section(Table& table);
void add_train_section(Table& table);
void add_optimizer_section(Table& table);
void add_schedule_section(Table& table);
void add_parallel_section(Table& table);
void add_checkpoint_section(Table& table);
void add_eval_section(Table& table);
void add_generate_section(Table& table);

/// Throws SettingError if the objective lacks a setting that its task needs, or its settings conflict.
void validate_objective(const Recipe& recipe);

}  // namespace trainyard::table
