#include "text/chat/template_traits.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/jinja/printing.h"
#include "text/tokenizer/tokenizer.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::size_t kNowhere = std::string::npos;

std::string stand_in(int number) { return fmt::format("{}{}", kStandIn, number); }

bool holds(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

bool quotes(std::string_view source, std::string_view word) {
  return holds(source, fmt::format("'{}'", word)) || holds(source, fmt::format("\"{}\"", word));
}

Json message(const std::string& role, const Json& content) { return {{"role", role}, {"content", content}}; }

Json bare_tool() {
  const Json city = {{"type", "string"}, {"description", "Where."}};
  return {{"name", stand_in(1)},
          {"description", "Finds."},
          {"parameters", {{"type", "object"}, {"properties", {{"city", city}}}, {"required", Json::array({"city"})}}}};
}

Json wrapped_tools() { return Json::array({{{"type", "function"}, {"function", bare_tool()}}}); }

class Prober {
 public:
  Prober(const RenderJson& render, bool for_tools) : render_(&render), tools_(for_tools ? wrapped_tools() : Json()) {}

  /// False if no reply is printed.
  bool learn_reply(const Tokenizer& tokenizer) {
    const Json reply = message("assistant", stand_in(0));
    std::string text;
    try {
      text = (*render_)(after_question({reply}), tools_, false);
    } catch (const jinja::Refusal&) {
      traits.needs_system = true;
      text = (*render_)(after_question({reply}), tools_, false);
    }
    const std::size_t at = text.rfind(stand_in(0));
    if (at == kNowhere) return false;

    // The marker is on the first line after a reply: its first added token, or failing that the whole of it.
    const std::string_view rest = trim_left(std::string_view(text).substr(at + stand_in(0).size()));
    const std::string_view line = trim_right(rest.substr(0, rest.find('\n')));
    const Span marker = tokenizer.find_added_token(line).value_or(Span{.end = line.size()});
    traits.end_of_turn = line.empty() ? traits.end_token : line.substr(marker.begin, marker.size());

    const std::string prompt = (*render_)(after_question({}), tools_, true);
    if (prompt == (*render_)(after_question({}), tools_, false) && text.substr(0, at).starts_with(prompt)) {
      const std::string header = text.substr(prompt.size(), at - prompt.size());
      if (!trim_left(header).empty())
        traits.missing_header = trim_right(header, [](char32_t one) { return one == ' '; });
    }
    return true;
  }

  void learn_roles(std::string_view source) {
    const auto prints = [&](const char* role) {
      const Json chat = Json::array({message(role, stand_in(0)), message("user", "Hello")});
      return holds(attempt(chat, tools_, true), stand_in(0));
    };
    traits.takes_system = prints("system");
    // Many templates print any role, but the model has met only those that its template names.
    traits.takes_developer = quotes(source, "developer") && prints("developer");
    if (quotes(source, "ipython") && !quotes(source, "tool")) traits.result_role = "ipython";
  }

  void learn_tools() {
    traits.prints_tools = holds(attempt(after_question({}), wrapped_tools(), true), stand_in(1));
    traits.takes_bare_tools = holds(attempt(after_question({}), Json::array({bare_tool()}), true), stand_in(1));
    constexpr unsigned kForms = 16;
    for (unsigned bits = 0; bits < kForms && !traits.calls; ++bits) {
      const CallForm form{.is_flat = (bits & 8U) != 0,
                          .has_text_arguments = (bits & 4U) != 0,
                          .has_null_content = (bits & 2U) != 0,
                          .has_short_id = (bits & 1U) != 0};
      if (prints_call(form)) traits.calls = form;
    }
    if (!traits.calls) return;
    Json reply = message("assistant", traits.calls->has_null_content ? Json() : Json(""));
    reply["tool_calls"] = Json::array({traits.calls->call("abc123xyz", "find", Json::object())});
    Json result = message(traits.result_role, {{"city", stand_in(3)}});
    result["tool_call_id"] = "abc123xyz";
    traits.takes_object_results =
        holds(attempt(after_question({reply, result}), tools_, true), json_text(result["content"]));
  }

  void learn_reasoning(std::string_view source) {
    Json reply = message("assistant", "Yes.");
    reply["thinking"] = reply["reasoning_content"] = stand_in(0);
    traits.prints_reasoning_field = holds(attempt(after_question({reply}), tools_, false), stand_in(0));
    traits.reads_think_tags = holds(source, kThinkClose);
  }

  void learn_delimiters(std::string_view source, const Tokenizer& tokenizer, std::vector<std::string> delimiters) {
    Json chat = after_question({message("assistant", "Yes."), message("user", "Why?")});
    if (traits.takes_system && !traits.needs_system) chat.insert(chat.begin(), message("system", "Be brief."));
    const std::string plain = attempt(chat, tools_, true) + attempt(after_question({}), tools_, true);
    delimiters.push_back(traits.end_of_turn);
    std::vector<std::string> others;
    for (const Description& token : tokenizer.describe_added_tokens()) {
      const auto content = token.at("content").get<std::string>();
      const bool is_special = token.at("special").get<bool>();
      if (content == kThinkOpen || content == kThinkClose || trim_left(content).empty()) continue;
      // DeepSeek does not mark its role tokens as special.
      if (holds(plain, content) &&
          (is_special || content.starts_with("<|") || content.starts_with("<｜") || content.starts_with('['))) {
        delimiters.push_back(content);
      } else if (is_special && holds(source, content)) {
        others.push_back(content);
      }
    }
    std::erase(delimiters, "");
    traits.turn_delimiters = delimiters;
    delimiters.insert(delimiters.end(), others.begin(), others.end());
    traits.all_delimiters = std::move(delimiters);
  }

  TemplateTraits traits;

 private:
  [[nodiscard]] Json after_question(const std::vector<Json>& rest) const {
    Json chat = Json::array({message("user", "Hello")});
    if (traits.needs_system) chat.insert(chat.begin(), message("system", "Be brief."));
    for (const Json& each : rest) chat.push_back(each);
    return chat;
  }

  /// Empty if the template does not take the chat.
  [[nodiscard]] std::string attempt(const Json& messages, const Json& tools, bool as_prompt) const {
    try {
      return (*render_)(messages, tools, as_prompt);
    } catch (const jinja::Refusal&) {
      return {};
    } catch (const jinja::Error&) {
      return {};
    }
  }

  [[nodiscard]] bool prints_call(const CallForm& form) const {
    Json reply = message("assistant", form.has_null_content ? Json() : Json(""));
    const char* id = form.has_short_id ? "abc123xyz" : "call_abc123xyz";
    reply["tool_calls"] = Json::array({form.call(id, stand_in(2), {{"city", stand_in(3)}})});
    const std::string text = attempt(after_question({reply}), tools_, false);
    // An object that is printed as it is comes out in Python's spelling.
    return holds(text, stand_in(2)) && holds(text, stand_in(3)) && !holds(text, "{'city'") &&
           !holds(text, R"(\"city\")");
  }

  const RenderJson* render_;
  Json tools_;
};

}  // namespace

Json CallForm::call(const std::string& id, const std::string& name, const Json& arguments) const {
  const Json function = {
      {"name", name},
      {"arguments", has_text_arguments && !arguments.is_string() ? Json(json_text(arguments)) : arguments}};
  Json result = {{"id", id}, {"type", "function"}};
  result.update(is_flat ? function : Json{{"function", function}});
  return result;
}

std::string json_text(const Json& value) { return jinja::to_json(jinja::Value::from_json(value), {}); }

std::optional<TemplateTraits> learn_traits(const RenderJson& render, std::string_view source, bool for_tools,
                                           const Tokenizer& tokenizer,
                                           const std::map<std::string, std::string>& named_tokens) {
  Prober prober(render, for_tools);
  std::vector<std::string> delimiters;
  for (const auto& [name, token] : named_tokens) {
    if (name == "bos_token") prober.traits.begin_token = token;
    if (name == "eos_token") prober.traits.end_token = token;
    if (name == "bos_token" || name == "eos_token" || name == "pad_token") delimiters.push_back(token);
  }
  if (!prober.learn_reply(tokenizer)) return std::nullopt;
  prober.learn_roles(source);
  prober.learn_tools();
  prober.learn_reasoning(source);
  prober.learn_delimiters(source, tokenizer, std::move(delimiters));
  return prober.traits;
}

}  // namespace trainyard::text
