#include "data/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <optional>

#include "base/error.h"
#include "data/field_names.h"
#include "data/row_json.h"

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

bool spells_json(const Json& value) {
  const auto* text = value.get_ptr<const std::string*>();
  const std::size_t first = text == nullptr ? std::string::npos : text->find_first_not_of(" \t\n");
  return first != std::string::npos && ((*text)[first] == '[' || (*text)[first] == '{');
}

constexpr const char* kCall = "function_call";

std::string read_role(const Json& value, const std::string& where) {
  static const std::map<std::string, std::string> kRoles = {
      {"system", "system"},       {"developer", "developer"}, {"user", "user"},       {"human", "user"},
      {"assistant", "assistant"}, {"gpt", "assistant"},       {"model", "assistant"}, {"tool", "tool"},
      {"function", "tool"},       {"observation", "tool"},    {"ipython", "ipython"}, {kCall, kCall}};
  const auto role = value.is_string() ? kRoles.find(plain_name(value.get<std::string>())) : kRoles.end();
  if (role == kRoles.end()) refuse(where, value, "system, user, assistant or tool");
  return role->second;
}

Json as_function(const Json& value) {
  return value.contains("function") ? value : Json{{"type", "function"}, {"function", value}};
}

/// ShareGPT spells one call, or a list of them, in JSON.
Json read_calls(const Json& value, const std::string& where) {
  const Json spelled = unquoted(value, where);
  Json calls = Json::array();
  for (const Json& call : spelled.is_array() ? spelled : Json::array({spelled})) {
    if (!has_field(as_function(call)["function"], "name")) refuse(where, value, "JSON with a name and arguments");
    calls.push_back(as_function(call));
  }
  return calls;
}

/// Other fields, such as tool_calls and reasoning_content, stay for the template.
Json read_message(Json message, const std::string& where) {
  static const FieldNames kNames({"role", "content", "from", "value"});
  if (!message.is_object()) refuse(where, message, "an object with a role and a content");
  kNames.respell(message);
  if (has_field(message, "weight") && message["weight"] != 1) {
    refuse(where + ".weight", message["weight"], "1 or left out, since every assistant reply is trained on");
  }
  const bool is_share_gpt = has_field(message, "from");
  const std::string role = is_share_gpt ? "from" : "role";
  const std::string content = is_share_gpt ? "value" : "content";

  Json result = {{"role", read_role(field(message, role), where + "." + role)}, {"content", ""}};
  if (result["role"] == kCall) {
    result["role"] = "assistant";
    result["tool_calls"] = read_calls(field(message, content), where + "." + content);
  } else if (has_field(message, content) || !has_field(message, "tool_calls")) {
    result["content"] = read_text(field(message, content), where + "." + content);
  }
  message.erase(role);
  message.erase(content);
  for (const auto& [name, value] : message.items()) {
    if (!value.is_null()) result.emplace(name, std::move(value));
  }
  return result;
}

/// `count` is that of input_ids, for the other lists.
std::vector<Token> read_numbers(const Json& row, const std::string& name, std::optional<std::size_t> count,
                                Token largest, std::string_view wanted) {
  const Json list = unquoted(row[name], name);
  if (!list.is_array()) refuse(name, list, "a list of whole numbers");
  if (count && list.size() != *count) {
    throw InputError(fmt::format("The field {} has {} entries and input_ids has {}. They must be equally long.", name,
                                 list.size(), *count));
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

Json unquoted(const Json& value, const std::string& where) {
  if (!spells_json(value)) return value;
  const auto& text = value.get_ref<const std::string&>();
  try {
    return parse_row_json(text, Decimals::kAsNumbers);
  } catch (const JsonFault& fault) {
    const bool is_python = text.find("{'") != std::string::npos || text.find("['") != std::string::npos;
    throw InputError(
        fmt::format("The field {} {}{}", where, fault.what(),
                    is_python ? " It looks like a list as Python prints it; write it with json.dumps." : ""));
  }
}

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
  if (spells_json(value)) return read_messages(unquoted(value, where), where);
  if (!value.is_array() || value.empty()) refuse(where, value, "a list of messages, each with a role and a content");
  Json messages = Json::array();
  for (const Json& message : value) {
    messages.push_back(read_message(message, fmt::format("{}[{}]", where, messages.size())));
  }
  return messages;
}

Json read_tools(const Json& row) {
  Json tools = unquoted(field(row, "tools"), "tools");
  if (tools.empty() || (tools.is_string() && tools.get_ref<const std::string&>().empty())) return {};
  if (!tools.is_array() || !std::ranges::all_of(tools, [](const Json& tool) { return tool.is_object(); }))
    refuse("tools", tools, "a list of JSON schemas");
  // ShareGPT leaves out the wrapper that templates expect.
  if (has_field(row, "conversations")) std::ranges::transform(tools, tools.begin(), as_function);
  return tools;
}

LabelledTokens read_ready_tokens(const Json& row) {
  constexpr Token kLargest = std::numeric_limits<Token>::max();
  const std::vector<Token> ids = read_numbers(row, "input_ids", {}, kLargest, "a token id");
  const auto labels =
      has_field(row, "labels") ? read_numbers(row, "labels", ids.size(), kLargest, "a token id or -100") : ids;
  if (!has_field(row, "attention_mask")) return {ids, labels};

  const std::vector<Token> mask = read_numbers(row, "attention_mask", ids.size(), 1, "0 or 1");
  LabelledTokens tokens;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (mask[i] == 0) continue;
    tokens.input_ids.push_back(ids[i]);
    tokens.labels.push_back(labels[i]);
  }
  return tokens;
}

}  // namespace trainyard
