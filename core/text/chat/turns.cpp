#include "text/chat/turns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <deque>

#include "base/error.h"
#include "base/hash.h"
#include "text/guards.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::size_t kShortIdSize = 9;

Json guarded_json(Json value, const std::vector<std::string>& delimiters) {
  if (value.is_string()) return guarded(value.get_ref<const std::string&>(), delimiters);
  if (value.is_structured()) {
    for (Json& item : value) item = guarded_json(std::move(item), delimiters);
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
void take_inline_reasoning(Turn& turn, const TemplateTraits& traits) {
  const std::string_view content = turn.content;
  const std::size_t close = content.find(kThinkClose);
  if (close == std::string::npos) return;
  const bool is_opened = trim_left(content).starts_with(kThinkOpen);
  // A model whose prompt opens the block writes only its end, on a line of its own.
  const bool is_opened_by_prompt = traits.reads_think_tags && content.substr(0, close).ends_with('\n') &&
                                   content.substr(0, close).find(kThinkOpen) == std::string::npos;
  if (!is_opened && !is_opened_by_prompt) return;
  const std::size_t begin = is_opened ? content.find(kThinkOpen) + kThinkOpen.size() : 0;
  const std::size_t answer = std::min(content.find_first_not_of("\r\n", close + kThinkClose.size()), content.size());
  turn.reasoning = without_blank_lines(content.substr(begin, close - begin));
  turn.think_block = is_opened ? std::string(content.substr(0, answer)) : think_block_of(turn.reasoning);
  turn.content.erase(0, answer);
}

void read_reasoning(Turn& turn, const Json& message, const TemplateTraits& traits) {
  take_inline_reasoning(turn, traits);
  for (const char* field : kReasoningFields) {
    const std::string text = text_of(message, field);
    if (trim_left(text).empty() || trim_right(trim_left(text)) == trim_right(trim_left(turn.reasoning))) continue;
    if (!trim_left(turn.reasoning).empty()) {
      throw InputError(fmt::format("Message {} has two different reasonings. Keep one.", turn.number));
    }
    turn.reasoning = without_blank_lines(text);
    turn.think_block = think_block_of(turn.reasoning);
  }
  if (trim_left(turn.reasoning).empty()) turn.reasoning.clear();
  turn.reasoning = guarded(turn.reasoning, traits.turn_delimiters);
  turn.think_block = guarded(turn.think_block, traits.turn_delimiters);
}

Call read_call(const Json& call, std::size_t number, const TemplateTraits& traits) {
  const Json& function = call.contains("function") ? call["function"] : call;
  if (!function.contains("name") || !function["name"].is_string()) {
    throw InputError(fmt::format("A tool call in message {} has no name.", number));
  }
  Json arguments = function.value("arguments", Json());
  if (arguments.is_null() || arguments == Json("")) arguments = Json::object();
  if (arguments.is_string() && !traits.calls->has_text_arguments) {
    throw InputError(fmt::format("The arguments of a tool call in message {} are not a JSON object.", number));
  }
  return {.id = guarded(text_of(call, "id"), traits.all_delimiters),
          .name = guarded(text_of(function, "name"), traits.all_delimiters),
          .arguments = guarded_json(std::move(arguments), traits.all_delimiters)};
}

/// People add the end token by hand for tools that do not. The template adds its own.
void drop_typed_end(std::string& content, const std::string& end) {
  if (const std::string_view text = trim_right(content); end.size() > 1 && text.ends_with(end)) {
    content.resize(text.size() - end.size());
  }
}

Turn read_turn(const Json& message, std::size_t number, const TemplateTraits& traits) {
  Turn turn{.number = number, .role = message.at("role"), .content = text_of(message, "content")};
  if (turn.role == "developer" && !traits.takes_developer) turn.role = "system";
  if (turn.role == "tool" || turn.role == "ipython") turn.role = traits.result_role;
  if (number == 1 && !traits.begin_token.empty() && turn.content.starts_with(traits.begin_token)) {
    turn.content.erase(0, traits.begin_token.size());
  }
  if (turn.is_reply()) {
    turn.is_trained = message.value(kTrainField, Json()) != Json(false);
    drop_typed_end(turn.content, traits.end_token);
    drop_typed_end(turn.content, traits.end_of_turn);
    read_reasoning(turn, message, traits);
  }
  for (const Json& call : message.value("tool_calls", Json())) {
    if (!traits.calls || !turn.is_reply()) refuse_loss_of("tool_calls");
    turn.calls.push_back(read_call(call, number, traits));
  }
  // Such a template would take all before the tag for reasoning, and drop it.
  const auto tags = traits.reads_think_tags ? std::vector{std::string(kThinkClose)} : std::vector<std::string>();
  turn.content = guarded(turn.content, turn.is_reply() ? traits.turn_delimiters : traits.all_delimiters, tags);
  if (traits.takes_object_results && turn.role == traits.result_role &&
      message.value("content", Json()).is_structured()) {
    turn.object = guarded_json(message["content"], traits.all_delimiters);
  }
  for (const auto& [name, value] : message.items()) {
    constexpr auto kRead = std::to_array<std::string_view>(
        {"role", "content", "tool_calls", "reasoning_content", "thinking", "reasoning", kTrainField});
    if (value.is_null() || std::ranges::find(kRead, name) != kRead.end()) continue;
    turn.others[name] = guarded_json(value, traits.all_delimiters);
  }
  return turn;
}

/// Several opening system messages become one. Where the template takes none, it opens the first question.
void place_system(std::vector<Turn>& turns, const TemplateTraits& traits) {
  while (turns.size() > 1 && turns[0].role == "system" &&
         (turns[1].role == "system" || (turns[1].role == "user" && !traits.takes_system))) {
    if (!turns[0].content.empty()) turns[1].content.insert(0, turns[0].content + "\n\n");
    turns.erase(turns.begin());
  }
}

bool is_short_id(const std::string& id) {
  return id.size() == kShortIdSize && std::ranges::all_of(id, [](unsigned char one) { return std::isalnum(one) != 0; });
}

/// Gives each call an id that the template takes, and each result the id and name of its call. A result with no id
/// answers the earliest call of its name that has none yet.
void match_results_to_calls(std::vector<Turn>& turns, const TemplateTraits& traits) {
  struct Waiting {
    std::string given_id;
    std::string id;
    std::string name;
  };
  std::deque<Waiting> waiting;
  for (Turn& turn : turns) {
    if (turn.is_reply()) waiting.clear();
    for (Call& call : turn.calls) {
      const std::string given_id = call.id;
      if (call.id.empty() || (traits.calls->has_short_id && !is_short_id(call.id))) {
        // From the call, so that the model does not learn one id for all.
        call.id = hash_text(json_line({call.id, call.name, call.arguments, turn.number, waiting.size()}))
                      .substr(0, kShortIdSize);
      }
      waiting.push_back({given_id, call.id, call.name});
    }
    if (turn.role != traits.result_role) continue;
    const std::string id = text_of(turn.others, "tool_call_id");
    auto call = id.empty() ? waiting.end() : std::ranges::find(waiting, id, &Waiting::given_id);
    if (call == waiting.end()) call = std::ranges::find(waiting, text_of(turn.others, "name"), &Waiting::name);
    if (call == waiting.end()) call = waiting.begin();
    if (call == waiting.end()) continue;
    turn.others["tool_call_id"] = call->id;
    turn.others.emplace("name", call->name);
    waiting.erase(call);
  }
}

}  // namespace

void refuse_loss_of(std::string_view field) {
  throw InputError(fmt::format(
      "The field {} would be lost, since the chat template leaves it out, as the built-in ones do. "
      "Use a model that was made for tools, give a .jinja file in model.template, or put them into the messages' text.",
      field));
}

std::string think_block_of(const std::string& reasoning) {
  return fmt::format("{}\n{}\n{}\n\n", kThinkOpen, reasoning, kThinkClose);
}

Json Turn::message(const TemplateTraits& traits) const {
  Json result = {{"role", role}, {"content", traits.prints_reasoning_field ? content : think_block + content}};
  // Templates read it under either name.
  if (traits.prints_reasoning_field && !reasoning.empty()) result["thinking"] = result["reasoning_content"] = reasoning;
  for (const Call& call : calls) result["tool_calls"].push_back(traits.calls->call(call.id, call.name, call.arguments));
  if (!calls.empty() && content.empty() && traits.calls->has_null_content) result["content"] = nullptr;
  if (!object.is_null() && json_text(object) == content) result["content"] = object;
  result.update(others);
  return result;
}

std::vector<Turn> read_turns(const Json& messages, const TemplateTraits& traits) {
  std::vector<Turn> turns;
  for (const Json& message : messages) turns.push_back(read_turn(message, turns.size() + 1, traits));
  place_system(turns, traits);
  match_results_to_calls(turns, traits);
  return turns;
}

Json convert_tools(const Json& tools, const TemplateTraits& traits) {
  if (!tools.empty() && !traits.prints_tools) refuse_loss_of("tools");
  Json converted = guarded_json(tools, traits.all_delimiters);
  for (Json& tool : converted) {
    if (!tool.contains("function") && !traits.takes_bare_tools) tool = {{"type", "function"}, {"function", tool}};
  }
  return converted;
}

}  // namespace trainyard::text
