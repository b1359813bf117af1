#include "text/chat/message_conversion.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <deque>

#include "base/error.h"
#include "base/hash.h"
#include "text/token_escaping.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::size_t kShortIdSize = 9;

Json escape_json(Json value, const std::vector<std::string>& delimiters) {
  if (value.is_string()) return escape_tokens(value.get_ref<const std::string&>(), delimiters);
  if (value.is_structured()) {
    for (Json& item : value) item = escape_json(std::move(item), delimiters);
  }
  return value;
}

std::string text_of(const Json& message, const char* field) {
  const auto value = message.find(field);
  if (value == message.end() || value->is_null()) return "";
  return value->is_string() ? value->get<std::string>() : json_text(*value);
}

std::string_view without_blank_lines(std::string_view text) {
  const auto is_line_end = [](char32_t code) { return code == '\n' || code == '\r'; };
  return trim_right(trim_left(text, is_line_end), is_line_end);
}

/// Moves a think block at the start of the content into the reasoning.
void take_inline_reasoning(Turn& turn, const TemplateCapabilities& caps) {
  const std::string_view content = turn.content;
  const std::size_t close = content.find(kThinkClose);
  if (close == std::string::npos) return;
  const bool is_opened = trim_left(content).starts_with(kThinkOpen);
  // If the prompt opens the think block, the model writes only the closing tag, on its own line.
  const bool is_opened_by_prompt = caps.parses_think_tags && content.substr(0, close).ends_with('\n') &&
                                   content.substr(0, close).find(kThinkOpen) == std::string::npos;
  if (!is_opened && !is_opened_by_prompt) return;
  const std::size_t begin = is_opened ? content.find(kThinkOpen) + kThinkOpen.size() : 0;
  const std::size_t answer = std::min(content.find_first_not_of("\r\n", close + kThinkClose.size()), content.size());
  turn.reasoning = without_blank_lines(content.substr(begin, close - begin));
  turn.think_block = is_opened ? std::string(content.substr(0, answer)) : think_block_of(turn.reasoning);
  turn.content.erase(0, answer);
}

void read_reasoning(Turn& turn, const Json& message, const TemplateCapabilities& caps) {
  turn.content = ThoughtReader(caps.thoughts).read(turn.content);
  take_inline_reasoning(turn, caps);
  for (const char* field : kReasoningFields) {
    const std::string text = text_of(message, field);
    if (trim_left(text).empty() || trim_right(trim_left(text)) == trim_right(trim_left(turn.reasoning))) continue;
    if (!trim_left(turn.reasoning).empty()) {
      throw InputError(fmt::format("Message {} has two different reasoning texts. Keep only one.", turn.number));
    }
    turn.reasoning = without_blank_lines(text);
    turn.think_block = think_block_of(turn.reasoning);
  }
  if (trim_left(turn.reasoning).empty()) turn.reasoning.clear();
  turn.reasoning = escape_tokens(turn.reasoning, caps.turn_delimiters);
  turn.think_block = escape_tokens(turn.think_block, caps.turn_delimiters);
}

ToolCall read_call(const Json& call, std::size_t number, const TemplateCapabilities& caps) {
  const Json& function = call.contains("function") ? call["function"] : call;
  if (!function.contains("name") || !function["name"].is_string()) {
    throw InputError(fmt::format("A tool call in message {} has no name.", number));
  }
  Json arguments = function.value("arguments", Json());
  if (arguments.is_null() || arguments == Json("")) arguments = Json::object();
  if (arguments.is_string() && !caps.calls->has_text_arguments) {
    throw InputError(fmt::format("The arguments of a tool call in message {} are not a JSON object.", number));
  }
  return {.id = escape_tokens(text_of(call, "id"), caps.all_delimiters),
          .name = escape_tokens(text_of(function, "name"), caps.all_delimiters),
          .arguments = escape_json(std::move(arguments), caps.all_delimiters)};
}

/// Some datasets append EOS to each reply, for trainers that do not. The template adds its own, so it is removed.
void strip_trailing_token(std::string& content, const std::string& end) {
  if (const std::string_view text = trim_right(content); end.size() > 1 && text.ends_with(end)) {
    content.resize(text.size() - end.size());
  }
}

Turn read_turn(const Json& message, std::size_t number, const TemplateCapabilities& caps) {
  Turn turn{.number = number, .role = message.at("role"), .content = text_of(message, "content")};
  if (turn.role == "developer" && !caps.supports_developer) turn.role = "system";
  if (turn.role == "tool" || turn.role == "ipython") turn.role = caps.result_role;
  if (number == 1 && !caps.bos_token.empty() && turn.content.starts_with(caps.bos_token)) {
    turn.content.erase(0, caps.bos_token.size());
  }
  if (turn.is_reply()) {
    turn.is_trained = message.value(kTrainField, Json()) != Json(false);
    strip_trailing_token(turn.content, caps.eos_token);
    strip_trailing_token(turn.content, caps.end_of_turn);
    read_reasoning(turn, message, caps);
  }
  for (const Json& call : message.value("tool_calls", Json())) {
    if (!caps.calls || !turn.is_reply()) throw_dropped_field("tool_calls");
    turn.calls.push_back(read_call(call, number, caps));
  }
  // Such a template would treat everything before the tag as reasoning, and drop it.
  const auto tags = caps.parses_think_tags ? std::vector{std::string(kThinkClose)} : std::vector<std::string>();
  turn.content = escape_tokens(turn.content, turn.is_reply() ? caps.turn_delimiters : caps.all_delimiters, tags);
  if (caps.supports_object_results && turn.role == caps.result_role &&
      message.value("content", Json()).is_structured()) {
    turn.result_object = escape_json(message["content"], caps.all_delimiters);
  }
  for (const auto& [name, value] : message.items()) {
    constexpr auto kRead = std::to_array<std::string_view>(
        {"role", "content", "tool_calls", "reasoning_content", "thinking", "reasoning", kTrainField});
    if (value.is_null() || std::ranges::find(kRead, name) != kRead.end()) continue;
    turn.extra_fields[name] = escape_json(value, caps.all_delimiters);
  }
  return turn;
}

/// Merges leading system messages. If the template has no system role, prepends them to the first user message.
void merge_system_messages(std::vector<Turn>& turns, const TemplateCapabilities& caps) {
  while (turns.size() > 1 && turns[0].role == "system" &&
         (turns[1].role == "system" || (turns[1].role == "user" && !caps.supports_system))) {
    if (!turns[0].content.empty()) turns[1].content.insert(0, turns[0].content + "\n\n");
    turns.erase(turns.begin());
  }
}

bool is_short_id(const std::string& id) {
  return id.size() == kShortIdSize && std::ranges::all_of(id, [](unsigned char one) { return std::isalnum(one) != 0; });
}

/// Gives each tool call an id that the template accepts, and each result the id and name of its call. A result without
/// an id is matched to the earliest unanswered call of the same name.
void match_results_to_calls(std::vector<Turn>& turns, const TemplateCapabilities& caps) {
  struct PendingCall {
    std::string given_id;
    std::string id;
    std::string name;
  };
  std::deque<PendingCall> pending;
  for (Turn& turn : turns) {
    if (turn.is_reply()) pending.clear();
    for (ToolCall& call : turn.calls) {
      const std::string given_id = call.id;
      if (call.id.empty() || (caps.calls->has_short_id && !is_short_id(call.id))) {
        // Hashed from the call, so that the model does not learn one constant id.
        call.id = hash_text(json_line({call.id, call.name, call.arguments, turn.number, pending.size()}))
                      .substr(0, kShortIdSize);
      }
      pending.push_back({given_id, call.id, call.name});
    }
    if (turn.role != caps.result_role) continue;
    const std::string id = text_of(turn.extra_fields, "tool_call_id");
    auto call = id.empty() ? pending.end() : std::ranges::find(pending, id, &PendingCall::given_id);
    if (call == pending.end())
      call = std::ranges::find(pending, text_of(turn.extra_fields, "name"), &PendingCall::name);
    if (call == pending.end()) call = pending.begin();
    if (call == pending.end()) continue;
    turn.extra_fields["tool_call_id"] = call->id;
    turn.extra_fields.emplace("name", call->name);
    pending.erase(call);
  }
}

}  // namespace

void throw_dropped_field(std::string_view field) {
  throw InputError(
      fmt::format("The field {} would be lost, because the chat template does not render it (no built-in template "
                  "does). Use a model trained for tool calling, set model.template to a .jinja file that supports "
                  "tools, or move the field into the message text.",
                  field));
}

std::string think_block_of(const std::string& reasoning) { return ThoughtSyntax().block(reasoning); }

Json Turn::message(const TemplateCapabilities& caps) const {
  Json result = {{"role", role}, {"content", caps.supports_reasoning_field ? content : think_block + content}};
  // Templates read it under either name.
  if (caps.supports_reasoning_field && !reasoning.empty()) result["thinking"] = result["reasoning_content"] = reasoning;
  for (const ToolCall& call : calls)
    result["tool_calls"].push_back(caps.calls->call(call.id, call.name, call.arguments));
  if (!calls.empty() && content.empty() && caps.calls->has_null_content) result["content"] = nullptr;
  if (!result_object.is_null() && json_text(result_object) == content) result["content"] = result_object;
  result.update(extra_fields);
  return result;
}

std::vector<Turn> convert_messages(const Json& messages, const TemplateCapabilities& caps) {
  std::vector<Turn> turns;
  for (const Json& message : messages) turns.push_back(read_turn(message, turns.size() + 1, caps));
  merge_system_messages(turns, caps);
  match_results_to_calls(turns, caps);
  return turns;
}

Json convert_tools(const Json& tools, const TemplateCapabilities& caps) {
  if (!tools.empty() && !caps.supports_tools) throw_dropped_field("tools");
  Json converted = escape_json(tools, caps.all_delimiters);
  for (Json& tool : converted) {
    if (!tool.contains("function") && !caps.supports_bare_tools) tool = {{"type", "function"}, {"function", tool}};
  }
  return converted;
}

}  // namespace trainyard::text
