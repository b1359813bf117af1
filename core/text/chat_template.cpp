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
  return std::ranges::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).in1 - first.rbegin();
}

std::string locate(const TemplateSource& source, const jinja::Error& error) {
  return fmt::format("{}, line {} of the template: {}", source.origin, error.line(), error.what());
}

[[noreturn]] void refuse_template(const std::string& problem) {
  throw SettingError("model.template",
                     problem + " Correct it, or choose chatml, llama2, alpaca, none or another file.");
}

/// The template has rendered a plain chat, so what fails now is most likely the fault of this one.
template <typename Work>
auto blaming_the_chat(const TemplateSource& source, const Work& work) {
  try {
    return work();
  } catch (const jinja::Refusal& refusal) {
    throw InputError(fmt::format("The chat template refuses this chat: {}", refusal.what()));
  } catch (const jinja::Error& error) {
    throw InputError(fmt::format("The chat template cannot render this chat. {}",
                                 error.line() == 0 ? error.what() : locate(source, error)));
  }
}

}  // namespace

struct ChatTemplate::Chat {
  jinja::Values messages;
  Value tools = nullptr;
  /// One clock reading for every rendering of a chat, so that they can be compared even at midnight.
  std::time_t now = std::time(nullptr);
  std::string text;
};

ChatTemplate::ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
                           const Tokenizer& tokenizer)
    : source_(std::move(source)), tokenizer_(&tokenizer), variables_{{"documents", nullptr}} {
  for (const auto& [name, token] : special_tokens) variables_.emplace_back(name, token);
  try {
    program_ = jinja::parse(source_.text);
    find_end_of_turn();
  } catch (const jinja::Error& error) {
    refuse_template(locate(source_, error));
  } catch (const jinja::Refusal& refusal) {
    refuse_template(
        fmt::format("{} refuses even one question and answer, saying \"{}\".", source_.origin, refusal.what()));
  }
}

/// The marker is on the first line after a reply: its first added token, or failing that the whole of it.
void ChatTemplate::find_end_of_turn() {
  const std::string after = text_after_a_reply();
  const std::string_view rest = trim_left(after);
  const std::string_view line = trim_right(rest.substr(0, rest.find('\n')));
  const Span marker = tokenizer_->find_added_token(line).value_or(Span{.end = line.size()});
  end_of_turn_ = line.substr(marker.begin, marker.size());
  end_of_turn_gap_ = after.size() - rest.size() + marker.begin;
}

std::string ChatTemplate::render(const Chat& chat, const jinja::Values& messages, bool open_reply) const {
  jinja::Entries variables = variables_;
  variables.emplace_back("messages", Value::sequence(messages));
  variables.emplace_back("add_generation_prompt", open_reply);
  variables.emplace_back("tools", chat.tools);
  return jinja::render(program_, variables, chat.now);
}

std::string ChatTemplate::text_after_a_reply() const {
  const std::string reply = stand_in_for(source_.text);
  jinja::Values messages{message("user", "Hello"), message("assistant", reply)};
  std::string text;
  try {
    text = render({}, messages, false);
  } catch (const jinja::Refusal&) {
    messages.insert(messages.begin(), message("system", "Be brief."));
    text = render({}, messages, false);
  }
  const std::size_t at = text.rfind(reply);
  if (at == std::string::npos) {
    refuse_template(source_.origin + " does not print the assistant's reply from `messages`.");
  }
  return text.substr(at + reply.size());
}

/// How much of the text after a reply still belongs to it.
std::size_t ChatTemplate::closing_size(std::string_view after, bool calls_tools) const {
  if (end_of_turn_.empty()) return 0;
  const std::size_t marker = after.find(end_of_turn_);
  if (marker != std::string::npos && (marker <= end_of_turn_gap_ || calls_tools)) return marker + end_of_turn_.size();
  // Some templates close the last reply with one token and the earlier ones with another.
  const auto other = tokenizer_->find_added_token(after.substr(0, after.find('\n', end_of_turn_gap_)));
  return other && other->begin <= end_of_turn_gap_ ? other->end : 0;
}

/// Renders the whole chat again with a stand-in for this reply: what the two renderings do not share is the reply as
/// the template wrote it. Searching for the reply's text would fail where it is empty, rewritten or also in the prompt,
/// and a shorter chat need not be a prefix of a longer one.
Span ChatTemplate::find_reply(const Chat& chat, std::size_t index) const {
  const std::string stand_in = stand_in_for(chat.text);
  jinja::Values altered = chat.messages;
  altered[index] = with_content(altered[index], stand_in);
  const std::string other = render(chat, altered, false);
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

  const bool calls_tools = jinja::item(chat.messages[index], "tool_calls").truthy();
  const std::size_t beyond = after.size() - closing_size(after, calls_tools);
  if (beyond <= text.size()) end = std::max(end, text.size() - beyond);
  return {.begin = begin, .end = std::max(begin, end)};
}

/// Where a template took the reply apart, as with an inline <think> block, the reply begins where a prompt would end.
std::size_t ChatTemplate::end_of_header(const Chat& chat, std::size_t index, std::size_t otherwise) const {
  if (index == 0) return otherwise;
  const jinja::Values earlier(chat.messages.begin(), chat.messages.begin() + static_cast<std::ptrdiff_t>(index));
  const std::string prompt = render(chat, earlier, true);
  const bool has_header = prompt != render(chat, earlier, false);
  return has_header && chat.text.starts_with(prompt) ? std::min(prompt.size(), otherwise) : otherwise;
}

RenderedChat ChatTemplate::render_chat(const Json& messages, const Json& tools) const {
  return blaming_the_chat(source_, [&] {
    Chat chat{.messages = Value::from_json(messages).items(), .tools = Value::from_json(tools)};
    chat.text = render(chat, chat.messages, false);
    std::vector<Span> replies;
    for (std::size_t i = 0; i < chat.messages.size(); ++i) {
      if (jinja::item(chat.messages[i], "role") == Value("assistant")) replies.push_back(find_reply(chat, i));
    }
    return RenderedChat{.text = std::move(chat.text), .replies = std::move(replies)};
  });
}

std::string ChatTemplate::render_prompt(const Json& messages, const Json& tools) const {
  return blaming_the_chat(
      source_, [&] { return render({.tools = Value::from_json(tools)}, Value::from_json(messages).items(), true); });
}

}  // namespace trainyard::text
