#include "text/chat/template_capabilities.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/jinja/printing.h"
#include "text/tokenizer/tokenizer.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::size_t kNotFound = std::string::npos;

std::string placeholder(int number) { return fmt::format("{}{}", kPlaceholder, number); }

bool contains(std::string_view text, std::string_view part) { return text.find(part) != kNotFound; }

bool has_string_literal(std::string_view source, std::string_view word) {
  return contains(source, fmt::format("'{}'", word)) || contains(source, fmt::format("\"{}\"", word));
}

Json message(const std::string& role, const Json& content) { return {{"role", role}, {"content", content}}; }

Json bare_tool() {
  const Json city = {{"type", "string"}, {"description", "Where."}};
  return {{"name", placeholder(1)},
          {"description", "Finds."},
          {"parameters", {{"type", "object"}, {"properties", {{"city", city}}}, {"required", Json::array({"city"})}}}};
}

Json wrapped_tools() { return Json::array({{{"type", "function"}, {"function", bare_tool()}}}); }

class Prober {
 public:
  Prober(const RenderJson& render, bool for_tools) : render_(&render), tools_(for_tools ? wrapped_tools() : Json()) {}

  /// Returns false if the template does not render the reply.
  bool detect_reply(const Tokenizer& tokenizer) {
    const Json reply = message("assistant", placeholder(0));
    std::string text;
    try {
      text = (*render_)(after_question({reply}), tools_, false);
    } catch (const jinja::RaisedException&) {
      caps.requires_system = true;
      text = (*render_)(after_question({reply}), tools_, false);
    }
    const std::size_t at = text.rfind(placeholder(0));
    if (at == kNotFound) return false;

    // The end-of-turn marker is the first added token on the line after a reply, or else that entire line.
    const std::string_view rest = trim_left(std::string_view(text).substr(at + placeholder(0).size()));
    const std::string_view line = trim_right(rest.substr(0, rest.find('\n')));
    const Span marker = tokenizer.find_added_token(line).value_or(Span{.end = line.size()});
    caps.end_of_turn = line.empty() ? caps.eos_token : line.substr(marker.begin, marker.size());

    const std::string prompt = (*render_)(after_question({}), tools_, true);
    if (prompt == (*render_)(after_question({}), tools_, false) && text.substr(0, at).starts_with(prompt)) {
      const std::string header = text.substr(prompt.size(), at - prompt.size());
      if (!trim_left(header).empty()) caps.missing_header = trim_right(header, [](char32_t one) { return one == ' '; });
    }
    return true;
  }

  void detect_roles(std::string_view source) {
    const auto renders = [&](const char* role) {
      const Json chat = Json::array({message(role, placeholder(0)), message("user", "Hello")});
      return contains(try_render(chat, tools_, true), placeholder(0));
    };
    caps.supports_system = renders("system");
    // Many templates render any role, but the model was trained only on the roles that its template names.
    caps.supports_developer = has_string_literal(source, "developer") && renders("developer");
    if (has_string_literal(source, "ipython") && !has_string_literal(source, "tool")) caps.result_role = "ipython";
  }

  void detect_tools() {
    caps.supports_tools = contains(try_render(after_question({}), wrapped_tools(), true), placeholder(1));
    caps.supports_bare_tools =
        contains(try_render(after_question({}), Json::array({bare_tool()}), true), placeholder(1));
    constexpr unsigned kForms = 16;
    for (unsigned bits = 0; bits < kForms && !caps.calls; ++bits) {
      const ToolCallFormat form{.is_flat = (bits & 8U) != 0,
                                .has_text_arguments = (bits & 4U) != 0,
                                .has_null_content = (bits & 2U) != 0,
                                .has_short_id = (bits & 1U) != 0};
      if (renders_call(form)) caps.calls = form;
    }
    if (!caps.calls) return;
    Json reply = message("assistant", caps.calls->has_null_content ? Json() : Json(""));
    reply["tool_calls"] = Json::array({caps.calls->call("abc123xyz", "find", Json::object())});
    Json result = message(caps.result_role, {{"city", placeholder(3)}});
    result["tool_call_id"] = "abc123xyz";
    caps.supports_object_results =
        contains(try_render(after_question({reply, result}), tools_, true), json_text(result["content"]));
  }

  void detect_reasoning(std::string_view source) {
    Json reply = message("assistant", "Yes.");
    reply["thinking"] = reply["reasoning_content"] = placeholder(0);
    caps.thoughts = ThoughtSyntax::of_template(source);
    // A template with its own syntax never gets <think> tags, even if it renders the field only beside tool calls.
    caps.supports_reasoning_field =
        !caps.thoughts.has_think_tags() || contains(try_render(after_question({reply}), tools_, false), placeholder(0));
    caps.parses_think_tags = contains(source, kThinkClose);
  }

  void detect_delimiters(std::string_view source, const Tokenizer& tokenizer, std::vector<std::string> delimiters) {
    Json chat = after_question({message("assistant", "Yes."), message("user", "Why?")});
    if (caps.supports_system && !caps.requires_system) chat.insert(chat.begin(), message("system", "Be brief."));
    const std::string plain = try_render(chat, tools_, true) + try_render(after_question({}), tools_, true);
    delimiters.push_back(caps.end_of_turn);
    std::vector<std::string> others;
    for (const TokenizerJson& token : tokenizer.added_tokens_json()) {
      const auto content = token.at("content").get<std::string>();
      const bool is_special = token.at("special").get<bool>();
      if (content == kThinkOpen || content == kThinkClose || trim_left(content).empty()) continue;
      // DeepSeek does not mark its role tokens as special.
      if (contains(plain, content) &&
          (is_special || content.starts_with("<|") || content.starts_with("<｜") || content.starts_with('['))) {
        delimiters.push_back(content);
      } else if (is_special && contains(source, content)) {
        others.push_back(content);
      }
    }
    std::erase(delimiters, "");
    caps.turn_delimiters = delimiters;
    delimiters.insert(delimiters.end(), others.begin(), others.end());
    caps.all_delimiters = std::move(delimiters);
  }

  void detect_end_of_calls() {
    if (!caps.calls) return;
    const std::string text = render_call(*caps.calls);
    if (contains(std::string_view(text).substr(text.rfind(placeholder(3))), caps.end_of_turn)) return;
    for (const std::string& token : std::span(caps.all_delimiters).subspan(caps.turn_delimiters.size())) {
      if (trim_right(text).ends_with(token)) caps.end_of_calls = token;
    }
  }

  TemplateCapabilities caps;

 private:
  [[nodiscard]] Json after_question(const std::vector<Json>& rest) const {
    Json chat = Json::array({message("user", "Hello")});
    if (caps.requires_system) chat.insert(chat.begin(), message("system", "Be brief."));
    for (const Json& each : rest) chat.push_back(each);
    return chat;
  }

  /// Returns an empty string if the template rejects the chat.
  [[nodiscard]] std::string try_render(const Json& messages, const Json& tools, bool add_generation_prompt) const {
    try {
      return (*render_)(messages, tools, add_generation_prompt);
    } catch (const jinja::RaisedException&) {
      return {};
    } catch (const jinja::Error&) {
      return {};
    }
  }

  [[nodiscard]] std::string render_call(const ToolCallFormat& form) const {
    Json reply = message("assistant", form.has_null_content ? Json() : Json(""));
    const char* id = form.has_short_id ? "abc123xyz" : "call_abc123xyz";
    reply["tool_calls"] = Json::array({form.call(id, placeholder(2), {{"city", placeholder(3)}})});
    return try_render(after_question({reply}), tools_, false);
  }

  [[nodiscard]] bool renders_call(const ToolCallFormat& form) const {
    const std::string text = render_call(form);
    // An object rendered without tojson comes out as a Python repr.
    return contains(text, placeholder(2)) && contains(text, placeholder(3)) && !contains(text, "{'city'") &&
           !contains(text, R"(\"city\")");
  }

  const RenderJson* render_;
  Json tools_;
};

}  // namespace

Json ToolCallFormat::call(const std::string& id, const std::string& name, const Json& arguments) const {
  const Json function = {
      {"name", name},
      {"arguments", has_text_arguments && !arguments.is_string() ? Json(json_text(arguments)) : arguments}};
  Json result = {{"id", id}, {"type", "function"}};
  result.update(is_flat ? function : Json{{"function", function}});
  return result;
}

std::string json_text(const Json& value) { return jinja::to_json(jinja::Value::from_json(value), {}); }

std::optional<TemplateCapabilities> detect_capabilities(const RenderJson& render, std::string_view source,
                                                        bool for_tools, const Tokenizer& tokenizer,
                                                        const std::map<std::string, std::string>& named_tokens) {
  Prober prober(render, for_tools);
  std::vector<std::string> delimiters;
  for (const auto& [name, token] : named_tokens) {
    if (name == "bos_token") prober.caps.bos_token = token;
    if (name == "eos_token") prober.caps.eos_token = token;
    if (name == "bos_token" || name == "eos_token" || name == "pad_token") delimiters.push_back(token);
  }
  if (!prober.detect_reply(tokenizer)) return std::nullopt;
  prober.detect_roles(source);
  prober.detect_tools();
  prober.detect_reasoning(source);
  prober.detect_delimiters(source, tokenizer, std::move(delimiters));
  prober.detect_end_of_calls();
  return prober.caps;
}

}  // namespace trainyard::text
