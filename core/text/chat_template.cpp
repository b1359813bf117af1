#include "text/chat_template.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/error.h"
#include "text/built_in_templates.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

namespace trainyard::text {
namespace {

using jinja::Value;

// Finding the replies renders a chat again, at worst a few times for each.
constexpr std::int64_t kRenderingsOfChat = 10;

constexpr const char* kSampleTools = R"([{"type": "function", "function": {"name": "greet", "description": "Greets.",
    "parameters": {"type": "object", "properties": {"name": {"type": "string", "description": "Whom."}},
                   "required": ["name"]}}}])";

/// As in transformers, a null is left out, and reasoning is given under both the names that templates read.
Value as_templates_expect(const Value& message) {
  jinja::Entries entries = message.as_mapping().entries;
  std::erase_if(entries, [](const auto& entry) { return entry.second.is_none(); });
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* reasoning = message.as_mapping().find(name);
    if (reasoning == nullptr || reasoning->is_none()) continue;
    entries.emplace(entries.begin(), "thinking", *reasoning);
    entries.emplace_back("reasoning_content", *reasoning);
    break;
  }
  return Value::mapping(entries);
}

jinja::Values read_messages(const Json& messages) {
  jinja::Values values = Value::from_json(messages).items();
  for (Value& message : values) message = as_templates_expect(message);
  return values;
}

std::string locate(const TemplateSource& source, const jinja::Error& error) {
  return fmt::format("{}, line {} of the template: {}", source.origin, error.line(), error.what());
}

[[noreturn]] void refuse_template(const std::string& problem) {
  throw SettingError("model.template", fmt::format("{} Correct it, or choose {}, none or another file.", problem,
                                                   fmt::join(std::views::keys(built_in_templates()), ", ")));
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

ChatTemplate::ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
                           const Tokenizer& tokenizer, bool for_tools)
    : source_(std::move(source)), tokenizer_(&tokenizer), variables_{{"documents", nullptr}} {
  for (const auto& [name, token] : special_tokens) variables_.emplace_back(name, token);
  try {
    program_ = jinja::parse(source_.text);
    const Value tools = Value::from_json(for_tools ? Json::parse(kSampleTools) : Json());
    const auto shape = learn_reply_shape(with_tools(tools), source_.text, tokenizer);
    if (!shape) refuse_template(source_.origin + " does not print the assistant's reply from `messages`.");
    shape_ = *shape;
  } catch (const jinja::Error& error) {
    refuse_template(locate(source_, error));
  } catch (const jinja::Refusal& refusal) {
    refuse_template(
        fmt::format("{} refuses even one question and answer, saying \"{}\".", source_.origin, refusal.what()));
  }
}

Render ChatTemplate::with_tools(const Value& tools) const {
  return [this, tools](const jinja::Values& messages, bool open_reply) {
    jinja::Entries variables = variables_;
    variables.emplace_back("messages", Value::sequence(messages));
    variables.emplace_back("tools", tools);
    variables.emplace_back("add_generation_prompt", open_reply);
    return jinja::render(program_, variables, now_);
  };
}

RenderedChat ChatTemplate::render_chat(const Json& messages, const Json& tools) const {
  return blaming_the_chat(source_, [&] {
    const jinja::Values values = read_messages(messages);
    const Render render = with_tools(Value::from_json(tools));
    RenderedChat chat{.text = render(values, false)};
    const jinja::Allowance allowance(chat.text.size(), kRenderingsOfChat);
    chat.replies = find_replies(render, values, chat.text, shape_, *tokenizer_);
    return chat;
  });
}

std::string ChatTemplate::render_prompt(const Json& messages, const Json& tools) const {
  return blaming_the_chat(source_, [&] { return with_tools(Value::from_json(tools))(read_messages(messages), true); });
}

}  // namespace trainyard::text
