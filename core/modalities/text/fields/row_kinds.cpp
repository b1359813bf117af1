#include "modalities/text/fields/row_kinds.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/error.h"
#include "modalities/text/fields/field_names.h"
#include "modalities/text/fields/fields.h"

namespace trainyard {
namespace {

constexpr std::array kChosen = {"chosen", "chosen_response", "response_chosen"};
constexpr std::array kRejected = {"rejected", "rejected_response", "response_rejected", "rejected_messages"};
constexpr std::array kRatings = {"kto_tag", "label"};

struct KindFacts {
  RowKind kind;
  const char* content;
  const char* tasks;
};

constexpr std::array kKinds = {
    KindFacts{RowKind::kDocuments, "plain text", "task pretrain"},
    KindFacts{RowKind::kReplies, "a prompt and one reply", "task sft"},
    KindFacts{RowKind::kPairs, "a chosen and a rejected reply", "task dpo (or orpo, simpo or kto)"},
    KindFacts{RowKind::kRatedReplies, "a reply rated good or bad", "task kto"},
    KindFacts{RowKind::kPrompts, "only a prompt", "task grpo"}};

const KindFacts& facts_of(RowKind kind) {
  return kKinds.at(std::ranges::find(kKinds, kind, &KindFacts::kind) - kKinds.begin());
}

/// Prefers a field that has a value, since a table gives every row every column.
const char* find_unused(const Json& row, std::span<const char* const> names, const std::set<std::string>& used) {
  const char* empty = nullptr;
  for (const char* name : names) {
    if (used.contains(name)) continue;
    if (has_field(row, name)) return name;
    if (empty == nullptr && row.contains(name)) empty = name;
  }
  return empty;
}

/// Without the other fields that KTO's data usually has, a `label` such as 1 or "good" is more likely a class.
bool label_rates_reply(const Json& row) {
  const Json& label = field(row, "label");
  const bool is_number =
      label.is_number() || (label.is_string() && label.get_ref<const std::string&>().find_first_of("01") == 0);
  if (read_flag(label) && !is_number) return true;
  const auto has = [&](const char* name) { return has_field(row, name); };
  // A response of one word is the name of that class.
  const auto* response = field(row, "response").get_ptr<const std::string*>();
  // Other ratings, such as "F" or "down", are as likely an answer's letter or a class.
  const std::string word = label.is_string() ? normalize_name(label.get_ref<const std::string&>()) : "";
  const bool is_rating = read_flag(label).has_value() || word == "good" || word == "bad";
  return is_rating && (std::ranges::any_of(std::array{"completion", "messages", "conversations"}, has) ||
                       (response != nullptr && response->find(' ') != std::string::npos));
}

}  // namespace

std::string describe_kind(RowKind kind) { return facts_of(kind).content; }

std::string describe_tasks(RowKind kind) { return facts_of(kind).tasks; }

std::string advise_for_prompts() {
  return fmt::format("To learn from prompts and rewards, with no replies, use {}.", describe_tasks(RowKind::kPrompts));
}

std::vector<std::string> preference_field_names() {
  std::vector<std::string> names = {"kto_tag"};
  names.insert(names.end(), kChosen.begin(), kChosen.end());
  names.insert(names.end(), kRejected.begin(), kRejected.end());
  return names;
}

const char* find_chosen_field(const Json& row, const std::set<std::string>& used) {
  return find_unused(row, kChosen, used);
}

const char* find_rejected_field(const Json& row, const std::set<std::string>& used) {
  return find_unused(row, kRejected, used);
}

const char* find_label_field(const Json& row, const std::set<std::string>& used) {
  return find_unused(row, kRatings, used);
}

std::optional<bool> read_rating(const Json& value) {
  static const std::map<std::string, bool> kWords = {
      {"good", true},   {"bad", false},      {"desirable", true}, {"undesirable", false},
      {"up", true},     {"down", false},     {"thumbs_up", true}, {"thumbs_down", false},
      {"chosen", true}, {"rejected", false}, {"t", true},         {"f", false},
      {"y", true},      {"n", false}};
  if (const std::optional<bool> flag = read_flag(value)) return flag;
  if (value == -1 || value == "-1") return false;
  const auto word = value.is_string() ? kWords.find(normalize_name(value.get_ref<const std::string&>())) : kWords.end();
  return word == kWords.end() ? std::nullopt : std::optional(word->second);
}

void reject_preference_fields(const Json& row, const std::set<std::string>& used) {
  const auto is_used = [&](const char* name) { return used.contains(name); };
  const auto has_value = [&](const char* name) {
    return name != nullptr && !field(row, name).empty() && field(row, name) != "[]";
  };
  const auto message = [](const char* name, RowKind kind) {
    return fmt::format("The field {} marks this as preference data, with {}. Use {}.", name, describe_kind(kind),
                       describe_tasks(kind));
  };
  const char* chosen = find_chosen_field(row, used);
  const char* side = has_value(chosen) ? chosen : find_rejected_field(row, used);
  if (has_value(side) && std::ranges::none_of(kChosen, is_used) && std::ranges::none_of(kRejected, is_used)) {
    throw InputError(fmt::format(
        "{} To use the chosen replies alone, set data.columns: {}.", message(side, RowKind::kPairs),
        side == chosen ? fmt::format("{{prompt: FIELD, response: {}}}", side) : fmt::format("{{ignore: {}}}", side)));
  }
  const char* label = find_label_field(row, used);
  if (has_value(label) && (label == std::string_view("kto_tag") || (!is_used("text") && label_rates_reply(row)))) {
    throw InputError(fmt::format("{} Or remove any bad rows, and set data.columns: {{ignore: {}}}.",
                                 message(label, RowKind::kRatedReplies), label));
  }
}

}  // namespace trainyard
