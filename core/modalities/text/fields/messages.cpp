#include "modalities/text/fields/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "modalities/text/fields/field_names.h"
#include "modalities/text/fields/fields.h"
#include "text/chat/message_conversion.h"

namespace trainyard {
namespace {

constexpr const char* kCall = "function_call";

/// False or 0 in one of these fields excludes a reply from the loss.
constexpr auto kTrainMarks =
    std::to_array<const char*>({"weight", "loss", "loss_weight", "loss_scale", "loss_mask", "step_loss_mask", "train",
                                "training", "trainable", "do_train", "compute_loss", "calculate_loss"});
/// True in one of these fields excludes a reply from the loss.
constexpr auto kSkipMarks = std::to_array<const char*>({"masked", "mask", "ignore", "no_loss", "skip_loss"});

/// Returns the canonical role, or "" for an unknown one.
std::string role_named(const Json& value) {
  static const std::map<std::string, std::string> kRoles = {
      {"system", "system"},    {"developer", "developer"},    {"user", "user"},        {"human", "user"},
      {"prompter", "user"},    {"assistant", "assistant"},    {"gpt", "assistant"},    {"chatgpt", "assistant"},
      {"model", "assistant"},  {"bot", "assistant"},          {"ai", "assistant"},     {"chatbot", "assistant"},
      {"tool", "tool"},        {"function", "tool"},          {"observation", "tool"}, {"tool_response", "tool"},
      {"tool_result", "tool"}, {"function_response", "tool"}, {"ipython", "ipython"},  {kCall, kCall},
      {"tool_call", kCall}};
  const auto role = value.is_string() ? kRoles.find(normalize_name(value.get<std::string>())) : kRoles.end();
  return role == kRoles.end() ? "" : role->second;
}

bool is_message(const Json& value) { return has_field(value, "role") || has_field(value, "from"); }

bool is_trained(const Json& message, const std::string& where) {
  bool result = field(message, "label") != false;
  const auto read = [&](const std::string& name, bool means_trained) {
    const Json& value = field(message, name);
    if (value.is_null()) return;
    const std::optional<bool> flag = read_flag(value);
    if (!flag)
      throw_bad_field(where + "." + name, value, "0, 1, true or false: a reply is trained whole or not at all");
    if (name == "mask" && value.is_number()) {
      throw_bad_field(where + ".mask", value, "true or false, since tools disagree on what 0 and 1 mean there");
    }
    result = result && *flag == means_trained;
  };
  for (const char* name : kTrainMarks) read(name, true);
  for (const char* name : kSkipMarks) read(name, false);
  return result;
}

const Json& function_of(const Json& value) { return has_field(value, "function") ? value["function"] : value; }

Json as_function(const Json& value) {
  return has_field(value, "function") ? value : Json{{"type", "function"}, {"function", value}};
}

bool admits_null(const Json& schema) {
  const Json& type = field(schema, "type");
  if (type.is_array() ? std::ranges::count(type, Json("null")) > 0 : type == "null") return true;
  return field(schema, "nullable") == true || (schema.contains("default") && schema["default"].is_null()) ||
         std::ranges::any_of(field(schema, "anyOf"), admits_null);
}

/// Keeps a null only where the schema allows it.
Json without_padding(const Json& object, const Json& schema) {
  const bool is_free_form = field(schema, "type") == "object" && !has_field(schema, "properties");
  if (!object.is_object() || is_free_form) return is_free_form ? object : without_nulls(object);
  Json result = Json::object();
  for (const auto& [key, value] : object.items()) {
    const Json& own = field(field(schema, "properties"), key);
    const bool is_required = std::ranges::count(field(schema, "required"), Json(key)) > 0;
    if (!value.is_null() || is_required || admits_null(own)) result[key] = without_padding(value, own);
  }
  return result;
}

Json parameters_of(const Json& name, const Json& tools) {
  const auto tool =
      std::ranges::find_if(tools, [&](const Json& one) { return field(function_of(one), "name") == name; });
  return tool == tools.end() ? Json() : field(function_of(*tool), "parameters");
}

/// Accepts one tool call or a list. The calls and their arguments may be JSON strings.
void append_calls(Json& message, const Json& value, const std::string& where, const Json& tools) {
  if (value.is_null() || value == Json("")) return;
  const Json parsed = parse_if_json(value, where);
  for (const Json& call : parsed.is_array() ? parsed : Json::array({parsed})) {
    const Json& function = function_of(call);
    const Json& name = field(function, "name");
    if (!name.is_string()) throw_bad_field(where, value, "JSON with a name and arguments");
    constexpr std::array kNames = {"arguments", "parameters", "args", "input"};
    const auto* given = std::ranges::find_if(kNames, [&](const char* one) { return has_field(function, one); });
    Json arguments = given == kNames.end() ? Json::object() : function[*given];
    arguments = arguments.is_object() ? without_padding(arguments, parameters_of(name, tools))
                                      : parse_if_json(arguments, where + ".arguments");
    Json& added =
        message["tool_calls"].emplace_back(as_function({{"name", name}, {"arguments", std::move(arguments)}}));
    if (has_field(call, "id")) added["id"] = call["id"];
  }
}

/// A reply's content parts may include reasoning and tool calls.
void read_parts(Json& reply, const Json& parts, const std::string& where, const Json& tools) {
  Json texts = Json::array();
  std::string reasoning;
  for (const Json& part : parts) {
    const Json& type = field(part, "type");
    if (!is_trained(part, where))
      throw InputError(fmt::format("A part of {} is masked. Mask a whole reply, or none of it.", where));
    if (type == "reasoning" || type == "thinking") {
      const char* name = has_field(part, "thinking") ? "thinking" : has_field(part, "text") ? "text" : "value";
      reasoning += read_text(field(part, name), where);
    } else if (type == "tool_call" || type == "tool_use") {
      append_calls(reply, has_field(part, "value") ? part["value"] : part, where, tools);
    } else {
      texts.push_back(part);
    }
  }
  if (!texts.empty()) reply["content"] = read_text(texts, where);
  if (!reasoning.empty()) reply["thinking"] = reasoning;
}

bool is_list_of_parts(const Json& value) {
  return value.is_array() && !value.empty() && has_field(value[0], "type") &&
         (has_field(value[0], "text") || has_field(value[0], "value") || has_field(value[0], "image_url"));
}

void read_content(Json& result, const std::string& role, const Json& content, const std::string& place,
                  const Json& tools) {
  if (role == kCall) {
    // LLaMA-Factory puts the reasoning before the JSON.
    const std::string parsed = content.is_string() ? content.get<std::string>() : "";
    const std::size_t close = parsed.starts_with(text::kThinkOpen) ? parsed.find(text::kThinkClose) : std::string::npos;
    if (close != std::string::npos) result["content"] = parsed.substr(0, close + text::kThinkClose.size());
    append_calls(result, close == std::string::npos ? content : Json(parsed.substr(close + text::kThinkClose.size())),
                 place, tools);
    if (!result.contains("tool_calls")) throw_bad_field(place, content, "JSON with a name and arguments");
  } else if (role == "assistant" && content.is_array() && !content.empty()) {
    read_parts(result, content, place, tools);
  } else if ((role == "tool" || role == "ipython") && content.is_structured() && !is_list_of_parts(content)) {
    result["content"] = without_nulls(content);
  } else if (!content.empty() || !result.contains("tool_calls")) {
    result["content"] = read_text(content, place);
  }
}

/// Other fields, such as reasoning_content and tool_call_id, are kept for the chat template.
Json read_message(Json message, const std::string& where, const Json& tools) {
  static const FieldNames kNames({"role", "content", "from", "value"});
  if (!message.is_object()) throw_bad_field(where, message, "an object with a role and a content");
  kNames.normalize_keys(message);
  const bool is_share_gpt = has_field(message, "from");
  const std::string role_field = is_share_gpt ? "from" : "role";
  const std::string content_field = is_share_gpt ? "value" : "content";
  const std::string role = role_named(field(message, role_field));
  if (role.empty())
    throw_bad_field(where + "." + role_field, field(message, role_field), "system, user, assistant or tool");
  for (const char* name : {"images", "image", "audio", "audios", "video", "videos", "train_detail", "refusal"}) {
    const Json& value = field(message, name);
    if (!value.empty() && value != Json(""))
      throw_bad_field(where + "." + name, value, "left out, since it cannot be trained");
  }

  Json result = {{"role", role == kCall ? "assistant" : role}, {"content", ""}};
  for (const char* name : {"tool_calls", kCall}) append_calls(result, field(message, name), where + "." + name, tools);
  const Json& content = field(message, content_field);
  const std::string place = where + "." + content_field;
  read_content(result, role, content, place, tools);
  for (const char* name : text::kReasoningFields) {
    const Json& value = field(message, name);
    // A boolean is an on/off switch, not reasoning text.
    if (!value.empty() && !value.is_boolean()) result.emplace(name, read_text(value, where + "." + name));
    message.erase(name);
  }
  const bool is_masked = result["role"] == "assistant" && !is_trained(message, where);
  for (const std::string& name : {role_field, content_field}) message.erase(name);
  for (const char* name : {"tool_calls", kCall, text::kTrainField}) message.erase(name);
  for (const auto& [name, value] : message.items()) {
    if (!value.is_null()) result.emplace(name, without_nulls(std::move(value)));
  }
  if (is_masked) result[text::kTrainField] = false;
  return result;
}

/// Whether the datasets library padded the schema with nulls. "default": null is not padding.
bool is_padded(const Json& schema) {
  if (!schema.is_structured()) return false;
  const auto own_nulls = schema.contains("default") && schema["default"].is_null() ? 1 : 0;
  return (schema.is_object() && std::ranges::count_if(schema, &Json::is_null) > own_nulls) ||
         std::ranges::any_of(schema, is_padded);
}

}  // namespace

bool holds_messages(const Json& value) {
  if (!is_json_string(value)) return is_message(value.is_array() && !value.empty() ? value[0] : value);
  // Any other JSON is a text that the model should read or write.
  const auto& text = value.get_ref<const std::string&>();
  if (text.find("\"role\"") == std::string::npos && text.find("\"from\"") == std::string::npos) return false;
  try {
    const Json list = parse_if_json(value, "");
    return list.is_array() && !list.empty() && std::ranges::all_of(list, [](const Json& one) {
             return one.contains("role")
                        ? !role_named(one["role"]).empty() && (one.contains("content") || one.contains("tool_calls"))
                        : !role_named(field(one, "from")).empty() && one.contains("value");
           });
  } catch (const InputError&) {
    return false;
  }
}

Json read_messages(const Json& value, const std::string& where, const Json& tools) {
  if (is_json_string(value)) return read_messages(parse_if_json(value, where), where, tools);
  if (!value.is_array() || value.empty())
    throw_bad_field(where, value, "a list of messages, each with a role and a content");
  Json messages = Json::array();
  for (std::size_t number = 0; const Json& each : value) {
    Json message = read_message(each, fmt::format("{}[{}]", where, number++), tools);
    // ms-swift writes each call of a reply as a message of its own, after the reply's text.
    const bool is_call = role_named(field(each, has_field(each, "from") ? "from" : "role")) == kCall;
    if (is_call && !messages.empty() && messages.back()["role"] == "assistant" && message["content"] == Json("") &&
        field(messages.back(), text::kTrainField) == field(message, text::kTrainField)) {
      for (Json& call : message["tool_calls"]) messages.back()["tool_calls"].push_back(std::move(call));
    } else {
      messages.push_back(std::move(message));
    }
  }
  return messages;
}

Json read_tools(const Json& row) {
  Json all;
  for (const std::string name : {"tools", "functions"}) {
    Json tools = parse_if_json(field(row, name), name);
    if (tools.empty()) continue;
    if (tools.is_array()) {
      for (Json& tool : tools) tool = parse_if_json(tool, name);
    }
    if (!tools.is_array() || !std::ranges::all_of(tools, &Json::is_object))
      throw_bad_field(name, tools, "a list of JSON schemas");
    // These two formats omit the {"type": "function"} wrapper that chat templates expect.
    const bool is_bare = name == "functions" || has_field(row, "conversations");
    for (const Json& tool : is_padded(tools) ? without_nulls(tools) : tools)
      all.push_back(is_bare ? as_function(tool) : tool);
  }
  return all;
}

Json without_nulls(Json value) {
  if (value.is_array()) {
    for (Json& item : value) item = without_nulls(std::move(item));
  }
  if (!value.is_object()) return value;
  Json result = Json::object();
  for (const auto& [name, member] : value.items()) {
    if (!member.is_null()) result[name] = without_nulls(std::move(member));
  }
  return result;
}

}  // namespace trainyard
