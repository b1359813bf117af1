#include "modalities/text/row_fields.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "modalities/text/fields/fields.h"
#include "modalities/text/fields/known_fields.h"
#include "modalities/text/fields/messages.h"

namespace trainyard {

bool is_prose(const std::string& text) {
  constexpr std::int64_t kFewLetters = 12;
  const auto wide = std::ranges::count_if(text, [](unsigned char byte) { return byte >= 0x80; });
  return (text.find(' ') != std::string::npos || wide > kFewLetters) && !text.starts_with('[');
}

const char* RowFields::find_chat() const {
  const auto* list = std::ranges::find_if(kChats, [&](const char* name) {
    // A `conversation` may also be a transcript to summarize.
    return name == std::string_view("conversation") ? holds_messages(field(row_, name)) : has_field(row_, name);
  });
  return list == kChats.end() ? nullptr : *list;
}

const FieldPair* RowFields::find_pair() const {
  const auto* pair = std::ranges::find_if(
      kPairs, [&](const FieldPair& one) { return has_field(row_, one.prompt) && has_field(row_, one.response); });
  return pair == kPairs.end() ? nullptr : pair;
}

const char* RowFields::first_unused(std::span<const char* const> names) const {
  const auto found =
      std::ranges::find_if(names, [&](const char* name) { return has_field(row_, name) && !used_.contains(name); });
  return found == names.end() ? nullptr : *found;
}

const Json& RowFields::take(const std::string& name) {
  used_.insert(name);
  return field(row_, name);
}

Json RowFields::mapped(const std::string& role) const {
  Json value = columns_.value(row_, role);
  if (value.is_null()) {
    throw InputError(fmt::format("The {} is empty. data.columns takes it from {}.", role, columns_.at(role)));
  }
  return value;
}

Json RowFields::mapped_prompt() const {
  return columns_.at("prompt") == "input" && columns_.value(row_, "prompt").is_null() ? Json("") : mapped("prompt");
}

std::string RowFields::name_for(const std::string& role, std::span<const char* const> usual) const {
  if (columns_.has(role)) return columns_.at(role);
  if (const char* name = first_unused(usual)) return name;
  throw InputError(fmt::format("The row has no {}. {}. Name it in data.columns.", role, describe_fields(row_)));
}

Json RowFields::question_in(const std::string& prompt, const Json& tools) {
  Json question = side(columns_.has("prompt") ? mapped_prompt() : take(prompt), prompt, "user", tools);
  add_input(question, prompt);
  return question;
}

Json RowFields::side(const Json& value, const std::string& name, const char* role, const Json& tools) {
  if (!holds_messages(value)) return Json::array({chat_message(role, read_text(value, name))});
  return read_messages(value.is_object() ? Json::array({value}) : value, name, tools);
}

void RowFields::add_input(Json& question, const std::string& prompt) {
  std::string name = has_field(row_, "input") && !used_.contains("input") ? "input" : "context";
  Json input;
  if (columns_.has("input")) {
    name = columns_.at("input");
    input = columns_.value(row_, "input");
  } else if (!used_.contains(name) && (prompt == "instruction" || !columns_.has("prompt"))) {
    if (prompt != "instruction" && is_in_chat(field(row_, name), question)) return;
    input = take(name);
  }
  const std::string text = input.is_null() ? "" : read_as_lines(input, name);
  if (!text.empty()) question.back()["content"].get_ref<std::string&>() += "\n\n" + text;
}

Json RowFields::history() {
  Json messages = Json::array();
  for (const Json& turn : parse_if_json(take("history"), "history")) {
    if (!turn.is_array() || turn.size() != 2) {
      throw InputError("The field history must be a list of [prompt, response] pairs.");
    }
    messages.push_back(chat_message("user", read_text(turn[0], "history")));
    messages.push_back(chat_message("assistant", read_text(turn[1], "history")));
  }
  return messages;
}

void RowFields::complete(Chat& chat) {
  const std::string name = has_field(row_, "system") ? "system" : "system_prompt";
  const bool has_own = chat.messages[0]["role"] == "system";
  const Json system = columns_.has("system") ? columns_.value(row_, "system") : has_own ? Json() : take(name);
  if (!system.is_null() && has_own && !is_in_chat(system, chat.messages[0])) {
    throw InputError("The chat has a system message, and data.columns names another. Remove one.");
  }
  if (!system.is_null() && !has_own)
    chat.messages.insert(chat.messages.begin(), chat_message("system", read_text(system, name)));
  chat.variables = without_nulls(parse_if_json(field(row_, "chat_template_kwargs"), "chat_template_kwargs"));
  if (!chat.variables.is_null() && !chat.variables.is_object()) {
    throw_bad_field("chat_template_kwargs", chat.variables, R"(an object, such as {"enable_thinking": false})");
  }
  if (const auto thinks = read_flag(take("enable_thinking"))) chat.variables.emplace("enable_thinking", *thinks);
  used_.insert({"tools", "functions", "chat_template_kwargs"});
}

}  // namespace trainyard
