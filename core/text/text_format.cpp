#include "text/text_format.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "text/built_in_templates.h"
#include "text/chat_template.h"
#include "text/tokenizer_files.h"

namespace trainyard {
namespace {

using text::TemplateSource;
using text::TemplateSources;
using text::TokenizerFiles;

TemplateSources choose_templates(const std::string& setting, const TokenizerFiles& files) {
  if (setting == "none" || setting == "pai") return {};
  if (setting == "auto") return files.templates();
  if (const auto found = text::built_in_templates().find(setting); found != text::built_in_templates().end()) {
    return {.plain = TemplateSource{.text = found->second, .origin = setting}};
  }
  std::error_code unreadable;
  if (!fs::is_regular_file(setting, unreadable)) {
    throw SettingError(
        "model.template",
        fmt::format("There is no template or file '{}'. Use auto, none, pai, {} or the path of a .jinja file.", setting,
                    fmt::join(std::views::keys(text::built_in_templates()), ", ")));
  }
  return {.plain = text::read_template(setting)};
}

void check_chat(const Json& messages, const Json& tools) {
  if (!tools.is_null() && (!tools.is_array() || !std::ranges::all_of(tools, &Json::is_object))) {
    throw InputError("A chat's \"tools\" must be a list of objects, each the JSON schema of a function.");
  }
  if (!messages.is_array() || messages.empty()) throw InputError("A chat must be a list of at least one message.");
  for (const Json& message : messages) {
    if (!message.contains("role") || !message.at("role").is_string()) {
      throw InputError("Each message of a chat must be an object with a \"role\" and a \"content\".");
    }
  }
}

}  // namespace

struct TextFormat::Parts {
  TokenizerFiles files;
  TemplateSources sources;
  std::optional<text::ChatTemplate> chat_template;
  std::optional<text::ChatTemplate> tool_template;
  /// Why there is no `tool_template` for its source. Only a chat that needs it is refused.
  std::string tool_template_problem;
  bool is_pai = false;
  Token end_token = 0;

  void compile_templates() {
    if (sources.plain) chat_template.emplace(*sources.plain, files.special_tokens(), files.tokenizer(), false);
    try {
      if (sources.tool_use) tool_template.emplace(*sources.tool_use, files.special_tokens(), files.tokenizer(), true);
    } catch (const SettingError& error) {
      tool_template_problem = error.problem();
    }
  }

  [[nodiscard]] const std::optional<text::ChatTemplate>& template_for(const Json& tools) const {
    if (tools.is_null() || !sources.tool_use) return chat_template;
    if (!tool_template) throw SettingError("model.template", tool_template_problem);
    return tool_template;
  }

  /// As Pai's script has it: prompt and reply are tokenized as one text, whose first tokens, as many as the prompt
  /// alone has, carry no loss. It reads no system message.
  [[nodiscard]] LabelledTokens join_as_pai(const Json& messages) const {
    const std::size_t first = messages.front().at("role") == "system" ? 1 : 0;
    const auto text_of = [&](std::size_t index, const char* role) {
      const Json message = messages.size() == first + 2 ? messages[first + index] : Json::object();
      if (message.value("role", "") != role || !message.value("content", Json()).is_string()) {
        throw InputError("model.template pai takes one prompt and one reply, both as text.");
      }
      return message.at("content").get<std::string>();
    };
    const auto ids_of = [&](const std::string& text) {
      LabelledTokens tokens;
      for (const Token id : files.tokenizer().prefix()) tokens.append(id, false);
      files.tokenizer().encode(text, {}, tokens);
      return tokens.input_ids;
    };
    const std::string prompt = text_of(0, "user");
    const std::size_t masked = ids_of(prompt).size();
    LabelledTokens tokens;
    for (const Token id : ids_of(prompt + text_of(1, "assistant")))
      tokens.append(id, tokens.input_ids.size() >= masked);
    tokens.append(end_token, true);
    return tokens;
  }

  /// Each message is tokenized alone, so that a prompt's tokens do not depend on the reply that follows.
  [[nodiscard]] LabelledTokens join_contents(const Json& messages) const {
    LabelledTokens tokens;
    for (const Token id : files.tokenizer().prefix()) tokens.append(id, false);
    for (const Json& message : messages) {
      if (!message.contains("content") || !message.at("content").is_string()) {
        throw InputError("Without a chat template, each message's \"content\" must be a string.");
      }
      const auto& content = message.at("content").get_ref<const std::string&>();
      const bool reply = message.at("role") == "assistant";
      const text::Span supervised{.end = reply ? content.size() : 0};
      files.tokenizer().encode(content, {&supervised, 1}, tokens);
      if (reply) tokens.append(end_token, true);
    }
    return tokens;
  }
};

TextFormat TextFormat::load(const std::optional<fs::path>& folder, const std::string& chat_template) {
  auto parts =
      std::make_shared<Parts>(Parts{.files = folder ? TokenizerFiles::read(*folder) : TokenizerFiles::for_bytes()});
  const TokenizerFiles& files = parts->files;
  parts->end_token = files.tokenizer().id_of(files.special_tokens().at("eos_token"));
  parts->sources = choose_templates(chat_template, files);
  parts->is_pai = chat_template == "pai";
  parts->compile_templates();
  TextFormat format;
  format.parts_ = std::move(parts);
  return format;
}

std::int64_t TextFormat::vocabulary_size() const { return parts_->files.tokenizer().size(); }

std::string TextFormat::render_prompt(const Json& messages) const {
  return parts_->chat_template.value().render_prompt(messages, Json());
}

bool TextFormat::has_chat_template() const { return parts_->chat_template.has_value(); }

std::optional<Token> TextFormat::begin_token() const { return special_token("bos_token"); }

std::optional<Token> TextFormat::special_token(const std::string& name) const {
  const auto named = parts_->files.special_tokens().find(name);
  return named == parts_->files.special_tokens().end() ? std::nullopt : parts_->files.tokenizer().find(named->second);
}

Token TextFormat::end_token() const { return parts_->end_token; }

std::string TextFormat::end_of_turn() const {
  const auto& chat_template = parts_->chat_template;
  return chat_template ? chat_template->end_of_turn() : parts_->files.special_tokens().at("eos_token");
}

std::vector<Token> TextFormat::stop_tokens() const {
  std::vector<Token> stops{end_token()};
  const std::string marker = end_of_turn();
  // A marker that is ordinary text could also occur inside a reply.
  const auto added = parts_->files.tokenizer().find_added_token(marker);
  if (added && added->size() == marker.size()) {
    const Token id = parts_->files.tokenizer().id_of(marker);
    if (id != end_token()) stops.push_back(id);
  }
  return stops;
}

std::vector<Token> TextFormat::encode(std::string_view text, bool add_special_tokens) const {
  const text::Tokenizer& tokenizer = parts_->files.tokenizer();
  LabelledTokens tokens;
  tokenizer.encode(text, {}, tokens);
  std::vector<Token> ids = std::move(tokens.input_ids);
  if (add_special_tokens) {
    ids.insert(ids.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
    ids.insert(ids.end(), tokenizer.suffix().begin(), tokenizer.suffix().end());
  }
  return ids;
}

std::string TextFormat::decode(std::span<const Token> tokens) const { return parts_->files.tokenizer().decode(tokens); }

LabelledTokens TextFormat::encode_chat(const Json& messages, const Json& tools) const {
  check_chat(messages, tools);
  const auto& chat_template = parts_->template_for(tools);
  if (!chat_template) return parts_->is_pai ? parts_->join_as_pai(messages) : parts_->join_contents(messages);
  const text::RenderedChat chat = chat_template->render_chat(messages, tools);
  LabelledTokens tokens;
  parts_->files.tokenizer().encode(chat.text, chat.replies, tokens);
  return tokens;
}

std::vector<Token> TextFormat::encode_prompt(const Json& messages, const Json& tools) const {
  check_chat(messages, tools);
  const auto& chat_template = parts_->template_for(tools);
  if (!chat_template) return parts_->join_contents(messages).input_ids;
  return encode(chat_template->render_prompt(messages, tools), false);
}

std::string TextFormat::fingerprint() const {
  Hasher hasher;
  parts_->files.add_to(hasher);
  if (parts_->is_pai) hasher.add(std::string("pai"));
  const TemplateSources& sources = parts_->sources;
  for (const auto* source : {&sources.plain, &sources.tool_use})
    hasher.add(json_line(*source ? Json((*source)->text) : Json()));
  return hasher.digest();
}

Json TextFormat::tokenizer_description() const { return parts_->files.description(); }

std::string TextFormat::chat_template_source() const {
  return parts_->sources.plain ? parts_->sources.plain->text : std::string();
}

void TextFormat::save(const fs::path& folder) const { parts_->files.write(folder, parts_->sources); }

}  // namespace trainyard
