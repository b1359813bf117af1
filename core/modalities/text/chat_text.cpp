#include "modalities/text/chat_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "modalities/text/fields/fields.h"
#include "text/chat/message_conversion.h"
#include "text/chat/thoughts.h"

namespace trainyard {
namespace {

bool is_trained_reply(const Json& message) {
  return message["role"] == "assistant" && field(message, text::kTrainField) != false;
}

std::string text_of(const Json& message) {
  const Json& content = field(message, "content");
  std::string text = content.is_string() ? content.get<std::string>() : json_line(content);
  for (const Json& call : field(message, "tool_calls")) {
    text += (text.empty() ? "" : "\n") + json_line(field(call, "function"));
  }
  return text;
}

std::string system_of(const Json& messages) {
  return !messages.empty() && messages.front()["role"] == "system" ? text_of(messages.front()) : "";
}

}  // namespace

std::optional<Exchange> last_exchange(const Json& messages) {
  const auto& all = messages.get_ref<const Json::array_t&>();
  auto end = all.end();
  while (end != all.begin() && !is_trained_reply(end[-1])) --end;
  if (end == all.begin()) return std::nullopt;
  // A reply may take several messages, such as a text and then a tool call.
  auto begin = end;
  while (begin != all.begin() && is_trained_reply(begin[-1])) --begin;
  Exchange exchange{.prompt = Json::array_t(all.begin(), begin)};
  for (const Json& message : std::span(begin, end)) {
    exchange.reply += (exchange.reply.empty() ? "" : "\n") + text_of(message);
    exchange.calls_tools = exchange.calls_tools || !field(message, "tool_calls").empty();
  }
  return exchange;
}

std::string readable_prompt(const Json& messages, const std::string& constant_system) {
  const bool skips_system = !constant_system.empty() && system_of(messages) == constant_system;
  const auto shown = std::span(messages.get_ref<const Json::array_t&>()).subspan(skips_system ? 1 : 0);
  if (shown.size() == 1 && shown.front()["role"] == "user") return text_of(shown.front());
  std::vector<std::string> lines;
  lines.reserve(shown.size());
  for (const Json& message : shown) lines.push_back(message["role"].get<std::string>() + ": " + text_of(message));
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string decode_reply(const TextFormat& format, std::span<const Token> prompt, std::span<const Token> reply) {
  const auto end = std::ranges::find_first_of(reply, format.stop_tokens());
  return text::ThoughtReader(format, prompt).read(format.decode(reply.first(end - reply.begin())));
}

std::string find_constant_system(const DataFile& file, const ExampleParser& parser) {
  constexpr std::int64_t kRowsCompared = 1000;
  std::optional<std::string> constant;
  std::int64_t rows = 0;
  read_rows_while(file.path, file.format, parser.read_options(), [&](RawRow raw) {
    try {
      const ParsedRow example = parser.read_prompt(parse_row(file.path, std::move(raw)));
      const auto* chat = std::get_if<Chat>(&example);
      const std::string system = chat == nullptr ? "" : system_of(chat->messages);
      constant = constant.value_or(system) == system ? system : "";
    } catch (const InputError&) {
      return ++rows < kRowsCompared;
    }
    return !constant->empty() && ++rows < kRowsCompared;
  });
  return constant.value_or("");
}

}  // namespace trainyard
