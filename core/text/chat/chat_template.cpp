#include "text/chat/chat_template.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/error.h"
#include "text/built_in_templates.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"
#include "text/token_escaping.h"

namespace trainyard::text {
namespace {

using jinja::Value;

/// Returns why `name` cannot be a template variable, or an empty string if it can.
std::string variable_problem(const std::string& name) {
  const auto is_letter = [](unsigned char one) { return std::isalnum(one) != 0 || one == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_letter))
    return fmt::format("'{}' is not a valid variable name.", name);
  if (name == "messages" || name == "tools" || name == "add_generation_prompt") {
    return fmt::format("The template variable {} comes from the chat, and cannot be set.", name);
  }
  return "";
}

/// JSON is valid Jinja, except for null.
std::string literal(const Json& value) { return value.is_null() ? "none" : json_line(value); }

std::string locate(const TemplateSource& source, const jinja::Error& error) {
  return fmt::format("{}, line {} of the template: {}", source.origin, error.line(), error.what());
}

[[noreturn]] void throw_bad_template(const std::string& problem) {
  throw SettingError("model.template", fmt::format("{} Correct it, or choose {}, none or another file.", problem,
                                                   fmt::join(std::views::keys(built_in_templates()), ", ")));
}

/// The template has already rendered a simple chat, so an error now is reported as a problem with this chat.
template <typename Work>
auto with_chat_errors(const TemplateSource& source, const Work& work) {
  try {
    return work();
  } catch (const jinja::RaisedException& error) {
    throw InputError(fmt::format("The chat template rejected this chat: {}", error.what()));
  } catch (const jinja::Error& error) {
    throw InputError(fmt::format("The chat template cannot render this chat. {}",
                                 error.line() == 0 ? error.what() : locate(source, error)));
  }
}

}  // namespace

ChatTemplate::ChatTemplate(TemplateSource source, const std::map<std::string, std::string>& special_tokens,
                           const Tokenizer& tokenizer, bool for_tools, std::time_t now)
    : source_(std::move(source)), tokenizer_(&tokenizer), variables_{{"documents", nullptr}}, now_(now) {
  for (const auto& [name, token] : special_tokens) variables_.emplace_back(name, token);
  const RenderJson render = [this](const Json& messages, const Json& tools, bool add_generation_prompt) {
    return renderer(tools, {})(Value::from_json(messages).items(), add_generation_prompt);
  };
  try {
    program_ = jinja::parse(source_.text);
    const auto caps = detect_capabilities(render, source_.text, for_tools, tokenizer, special_tokens);
    if (!caps) throw_bad_template(source_.origin + " does not render the assistant's reply from `messages`.");
    caps_ = *caps;
    if (caps_.missing_header.empty()) return;
    // Jinja drops a template's last line feed.
    if (source_.text.ends_with('\n'))
      source_.text.resize(source_.text.size() - (source_.text.ends_with("\r\n") ? 2 : 1));
    source_.text += fmt::format("{{{{ {} if add_generation_prompt else '' }}}}", json_line(caps_.missing_header));
    program_ = jinja::parse(source_.text);
  } catch (const jinja::Error& error) {
    throw_bad_template(locate(source_, error));
  } catch (const jinja::RaisedException& error) {
    throw_bad_template(
        fmt::format("{} rejected even a single question and answer with \"{}\".", source_.origin, error.what()));
  }
}

Render ChatTemplate::renderer(const Json& tools, const Json& variables) const {
  jinja::Entries fixed = variables_;
  fixed.emplace_back("tools", Value::from_json(tools));
  for (const auto& [name, value] : variables.items()) {
    if (const std::string problem = variable_problem(name); !problem.empty()) throw InputError(problem);
    std::erase_if(fixed, [key = Value(name)](const auto& entry) { return entry.first == key; });
    fixed.emplace_back(name, Value::from_json(value));
  }
  return [this, fixed = std::move(fixed)](const jinja::Values& messages, bool add_generation_prompt) {
    jinja::Entries all = fixed;
    all.emplace_back("messages", Value::sequence(messages));
    all.emplace_back("add_generation_prompt", add_generation_prompt);
    return unescape_tags(jinja::render(program_, all, now_));
  };
}

std::vector<ChatSample> ChatTemplate::render_chat(const Json& messages, const Json& tools,
                                                  const Json& variables) const {
  return with_chat_errors(source_, [&] {
    const Render render = renderer(convert_tools(tools, caps_), variables);
    return chat_samples(render, convert_messages(messages, caps_), caps_, *tokenizer_);
  });
}

std::string ChatTemplate::render_prompt(const Json& messages, const Json& tools, const Json& variables) const {
  return with_chat_errors(source_, [&] {
    jinja::Values values;
    for (const Turn& turn : convert_messages(messages, caps_)) values.push_back(Value::from_json(turn.message(caps_)));
    return renderer(convert_tools(tools, caps_), variables)(values, true);
  });
}

TemplateSource with_defaults(TemplateSource source, const Json& variables) {
  for (const auto& [name, value] : variables.items()) {
    if (const std::string problem = variable_problem(name); !problem.empty()) {
      throw SettingError("model.template_kwargs", problem);
    }
    const std::string opening = fmt::format("{{% if {0} is not defined %}}{{% set {0} = ", name);
    constexpr std::string_view kClosing = " %}{% endif %}\n";
    // A template saved by a run or an export already has this line.
    const std::size_t begin = source.text.find(opening);
    const std::size_t end = source.text.find('\n', begin) + 1;
    const bool has_line = end > 0 && std::string_view(source.text).substr(0, end).ends_with(kClosing);
    source.text.replace(has_line ? begin : 0, has_line ? end - begin : 0,
                        fmt::format("{}{}{}", opening, literal(value), kClosing));
  }
  return source;
}

}  // namespace trainyard::text
