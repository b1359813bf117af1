#include "text/chat_template.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/operators.h"
#include "text/jinja/parser.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

using jinja::Value;

/// A text that `rendering` does not hold. Digits pass unchanged through trimming, changes of case and JSON.
std::string stand_in_for(std::string_view rendering) {
  for (std::int64_t count = 0;; ++count) {
    std::string candidate = fmt::format("90{}27182818284", count);
    if (rendering.find(candidate) == std::string::npos) return candidate;
  }
}

Value message(const char* role, const std::string& content) {
  return Value::mapping({{"role", role}, {"content", content}});
}

Value with_content(const Value& original, const std::string& content) {
  jinja::Entries entries = original.as_mapping().entries;
  const bool in_parts = jinja::item(original, "content").is_sequence();
  entries.emplace_back("content",
                       in_parts ? Value::sequence({Value::mapping({{"type", "text"}, {"text", content}})}) : content);
  return Value::mapping(entries);
}

std::size_t common_prefix(std::string_view first, std::string_view second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

std::size_t common_suffix(std::string_view first, std::string_view second) {
  return std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first - first.rbegin();
}

jinja::Values to_values(const Json& messages) {
  try {
    return Value::from_json(messages).items();
  } catch (const jinja::Error& error) {
    throw InputError(fmt::format("Cannot use this chat. {}", error.what()));
  }
}

}  // namespace

struct ChatTemplate::Chat {
  jinja::Values messages;
  /// One clock reading for every rendering of a chat, so that they can be compared even at midnight.
  std::time_t now = std::time(nullptr);
  std::string text;
};

ChatTemplate::ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
                           const Tokenizer& tokenizer)
    : source_(std::move(source)), variables_{{"tools", nullptr}, {"documents", nullptr}} {
  try {
    program_ = jinja::parse(source_.text);
  } catch (const jinja::Error& error) {
    report(error);
  }
  for (const auto& [name, token] : special_tokens) variables_.emplace_back(name, token);

  // The marker is on the first line after the reply: its first added token, or failing that the whole of it.
  const std::string after = text_after_a_reply();
  const std::string_view rest = trim_left(after);
  const std::string_view line = trim_right(rest.substr(0, rest.find('\n')));
  const Span marker = tokenizer.find_added_token(line).value_or(Span{.end = line.size()});
  end_of_turn_ = line.substr(marker.begin, marker.size());
  end_of_turn_gap_ = after.size() - rest.size() + marker.begin;
}

void ChatTemplate::report(const jinja::Error& error) const {
  throw SettingError(
      "model.template",
      fmt::format("{}, line {} of the template: {} Correct it, or choose chatml, llama2, alpaca, none or "
                  "another .jinja file.",
                  source_.origin, error.line(), error.what()));
}

std::string ChatTemplate::render(const jinja::Values& messages, bool open_reply, std::time_t now) const {
  try {
    jinja::Entries variables = variables_;
    variables.emplace_back("messages", Value::sequence(messages));
    variables.emplace_back("add_generation_prompt", open_reply);
    return jinja::render(program_, variables, now);
  } catch (const jinja::Error& error) {
    report(error);
  }
}

std::string ChatTemplate::text_after_a_reply() const {
  const std::string reply = stand_in_for(source_.text);
  jinja::Values messages{message("user", "Hello"), message("assistant", reply)};
  std::string text;
  try {
    text = render(messages, false, 0);
  } catch (const jinja::Refusal&) {
    messages.insert(messages.begin(), message("system", "Be brief."));
    try {
      text = render(messages, false, 0);
    } catch (const jinja::Refusal& refusal) {
      throw SettingError("model.template",
                         fmt::format("{} refuses even one question and answer: {}", source_.origin, refusal.what()));
    }
  }
  const std::size_t at = text.rfind(reply);
  if (at == std::string::npos) {
    throw SettingError("model.template", fmt::format("{} does not print the assistant's reply. A template renders "
                                                     "`messages`, each with a `role` and a `content`.",
                                                     source_.origin));
  }
  return text.substr(at + reply.size());
}

/// Renders the whole chat again with a stand-in for this reply: what the two renderings do not share is the reply as
/// the template wrote it. Searching for the reply's text would fail where it is empty, rewritten or also in the prompt,
/// and a shorter chat need not be a prefix of a longer one.
Span ChatTemplate::find_reply(const Chat& chat, std::size_t index) const {
  const std::string stand_in = stand_in_for(chat.text);
  jinja::Values altered = chat.messages;
  altered[index] = with_content(altered[index], stand_in);
  const std::string other = render(altered, false, chat.now);
  const std::size_t at = other.find(stand_in);
  if (at == std::string::npos) return {};
  const std::string_view before = std::string_view(other).substr(0, at);
  const std::string_view after = std::string_view(other).substr(at + stand_in.size());
  if (after.find(stand_in) != std::string::npos) {
    throw InputError("The chat template prints a reply twice, so it is unclear where the loss belongs.");
  }

  const std::string_view text = chat.text;
  std::size_t begin = common_prefix(text, before);
  std::size_t end = text.size() - common_suffix(text, after);
  // The template left out a message that is empty.
  if (end < begin && text.size() < before.size() + after.size()) return {};
  if (begin < before.size()) begin = end_of_header(chat, index, begin);

  const std::size_t marker = end_of_turn_.empty() ? std::string::npos : after.find(end_of_turn_);
  const bool calls_tools = jinja::item(chat.messages[index], "tool_calls").truthy();
  if (marker != std::string::npos && (marker <= end_of_turn_gap_ || calls_tools)) {
    const std::size_t beyond_marker = after.size() - marker - end_of_turn_.size();
    if (beyond_marker <= text.size()) end = std::max(end, text.size() - beyond_marker);
  }
  return {.begin = begin, .end = std::max(begin, end)};
}

/// Where a template took the reply apart, as with an inline <think> block, the reply begins where a prompt would end.
std::size_t ChatTemplate::end_of_header(const Chat& chat, std::size_t index, std::size_t otherwise) const {
  if (index == 0) return otherwise;
  const jinja::Values earlier(chat.messages.begin(), chat.messages.begin() + static_cast<std::ptrdiff_t>(index));
  const std::string prompt = render(earlier, true, chat.now);
  const bool has_header = prompt != render(earlier, false, chat.now);
  return has_header && chat.text.starts_with(prompt) ? std::min(prompt.size(), otherwise) : otherwise;
}

RenderedChat ChatTemplate::render_chat(const Json& messages) const try {
  Chat chat{.messages = to_values(messages)};
  chat.text = render(chat.messages, false, chat.now);
  std::vector<Span> replies;
  for (std::size_t i = 0; i < chat.messages.size(); ++i) {
    if (jinja::item(chat.messages[i], "role") == Value("assistant")) replies.push_back(find_reply(chat, i));
  }
  return {.text = std::move(chat.text), .replies = std::move(replies)};
} catch (const jinja::Refusal& refusal) {
  throw InputError(fmt::format("The chat template refuses this chat: {}", refusal.what()));
}

std::string ChatTemplate::render_prompt(const Json& messages) const try {
  return render(to_values(messages), true, std::time(nullptr));
} catch (const jinja::Refusal& refusal) {
  throw InputError(fmt::format("The chat template refuses this chat: {}", refusal.what()));
}

}  // namespace trainyard::text
