#include "data/fields.h"

#include <fmt/format.h>

#include <limits>
#include <map>

#include "base/error.h"

namespace trainyard {
namespace {

[[noreturn]] void refuse(const std::string& where, const Json& value, std::string_view wanted) {
  constexpr std::size_t kLongestQuote = 40;
  std::string found = value.is_null() ? "missing" : fmt::format("a JSON {}", value.type_name());
  if (!value.is_null() && json_line(value).size() <= kLongestQuote) found = json_line(value);
  throw InputError(fmt::format("The field {} is {}. It must be {}.", where, found, wanted));
}

const Json& field(const Json& object, const std::string& name) {
  static const Json kNull;
  return object.contains(name) ? object[name] : kNull;
}

std::string read_role(const Json& value, const std::string& where) {
  static const std::map<std::string, std::string> kRoles = {
      {"system", "system"},       {"developer", "developer"}, {"user", "user"},       {"human", "user"},
      {"assistant", "assistant"}, {"gpt", "assistant"},       {"model", "assistant"}, {"tool", "tool"}};
  const auto role = value.is_string() ? kRoles.find(value.get<std::string>()) : kRoles.end();
  if (role == kRoles.end()) refuse(where, value, "system, user, assistant or tool");
  return role->second;
}

/// Other fields, such as tool_calls, stay for the template.
Json read_message(Json message, const std::string& where) {
  if (!message.is_object()) refuse(where, message, "an object with a role and a content");
  if (has_field(message, "weight") && message["weight"] != 1) {
    refuse(where + ".weight", message["weight"], "1 or left out, since every assistant reply is trained on");
  }
  const bool is_share_gpt = has_field(message, "from");
  const std::string role = is_share_gpt ? "from" : "role";
  const std::string content = is_share_gpt ? "value" : "content";
  const bool only_calls_tools = has_field(message, "tool_calls") && !has_field(message, content);

  Json result = {{"role", read_role(field(message, role), where + "." + role)},
                 {"content", only_calls_tools ? "" : read_text(field(message, content), where + "." + content)}};
  message.erase(role);
  message.erase(content);
  for (const auto& [name, value] : message.items()) {
    if (!value.is_null()) result.emplace(name, std::move(value));
  }
  return result;
}

std::vector<Token> read_numbers(const Json& row, const std::string& name, Token largest, std::string_view wanted) {
  const Json& list = row[name];
  if (!list.is_array()) refuse(name, list, "a list of whole numbers");
  if (list.size() != row["input_ids"].size()) {
    throw InputError(fmt::format("The field {} has {} entries and input_ids has {}. They must be equally long.", name,
                                 list.size(), row["input_ids"].size()));
  }
  std::vector<Token> numbers;
  for (const Json& value : list) {
    const bool in_range =
        value.is_number_unsigned() && value.get<std::uint64_t>() <= static_cast<std::uint64_t>(largest);
    if (!in_range &&
        (name != "labels" || !value.is_number_integer() || value.is_number_unsigned() || value != kNoLoss)) {
      refuse(fmt::format("{}[{}]", name, numbers.size()), value, wanted);
    }
    numbers.push_back(value.get<Token>());
  }
  return numbers;
}

}  // namespace

bool has_field(const Json& object, const std::string& name) { return !field(object, name).is_null(); }

std::string read_text(const Json& value, const std::string& where) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number()) return value.dump();
  if (!value.is_array() || value.empty()) refuse(where, value, "text");
  std::string text;
  for (const Json& part : value) {
    if (field(part, "type") != "text" || !field(part, "text").is_string())
      refuse(where, value, "text and nothing else");
    text += part["text"].get<std::string>();
  }
  return text;
}

Json read_messages(const Json& value, const std::string& where) {
  if (!value.is_array() || value.empty()) refuse(where, value, "a list of messages, each with a role and a content");
  Json messages = Json::array();
  for (const Json& message : value) {
    messages.push_back(read_message(message, fmt::format("{}[{}]", where, messages.size())));
  }
  return messages;
}

LabelledTokens read_ready_tokens(const Json& row) {
  constexpr Token kLargest = std::numeric_limits<Token>::max();
  const std::vector<Token> ids = read_numbers(row, "input_ids", kLargest, "a token id");
  const auto labels = has_field(row, "labels") ? read_numbers(row, "labels", kLargest, "a token id or -100") : ids;
  if (!has_field(row, "attention_mask")) return {ids, labels};

  const std::vector<Token> mask = read_numbers(row, "attention_mask", 1, "0 or 1");
  LabelledTokens tokens;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (mask[i] == 0) continue;
    tokens.input_ids.push_back(ids[i]);
    tokens.labels.push_back(labels[i]);
  }
  return tokens;
}

}  // namespace trainyard
