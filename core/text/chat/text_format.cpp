#include "text/chat/text_format.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "text/built_in_templates.h"
#include "text/chat/chat_template.h"
#include "text/chat/default_system.h"
#include "text/token_escaping.h"
#include "text/tokenizer/tokenizer_files.h"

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

/// Uses noon, so that daylight saving time cannot change the date.
std::time_t parse_date(const std::string& date) {
  std::tm day{};
  const char* end = ::strptime(date.c_str(), "%Y-%m-%d", &day);
  if (end == nullptr || *end != '\0') {
    throw SettingError("model.template_date",
                       fmt::format("'{}' is not a date. Use YYYY-MM-DD, such as 2025-03-31.", date));
  }
  day.tm_hour = 12;
  return std::mktime(&day);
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

struct TextFormat::Impl {
  std::shared_ptr<const TokenizerFiles> files;
  TemplateOptions options;
  TemplateSources sources;
  std::optional<text::ChatTemplate> chat_template;
  std::optional<text::ChatTemplate> tool_template;
  /// Why the tool-use template failed to compile. The error is raised only for a chat with tools.
  std::string tool_template_problem;
  bool is_pai = false;
  Token eos_token_id = 0;

  static std::shared_ptr<const Impl> make(std::shared_ptr<const TokenizerFiles> files, const std::string& setting,
                                          TemplateOptions options) {
    if (options.date.empty()) options.date = fmt::format("{:%Y-%m-%d}", fmt::localtime(std::time(nullptr)));
    auto impl = std::make_shared<Impl>(Impl{.files = std::move(files), .options = std::move(options)});
    impl->eos_token_id = impl->files->tokenizer().id_of(impl->files->special_tokens().at("eos_token"));
    impl->sources = choose_templates(setting, *impl->files);
    for (auto* source : {&impl->sources.plain, &impl->sources.tool_use}) {
      const std::string saved = *source ? text::take_default_system((*source)->text) : "";
      if (impl->options.system.empty()) impl->options.system = saved;
    }
    impl->is_pai = setting == "pai";
    impl->compile(impl->sources.plain, impl->chat_template, false);
    try {
      impl->compile(impl->sources.tool_use, impl->tool_template, true);
    } catch (const SettingError& error) {
      impl->tool_template_problem = error.problem();
    }
    return impl;
  }

  void compile(std::optional<TemplateSource>& source, std::optional<text::ChatTemplate>& compiled,
               bool for_tools) const {
    if (!source) return;
    compiled.emplace(text::with_defaults(*source, options.variables), files->special_tokens(), files->tokenizer(),
                     for_tools, parse_date(options.date));
    source = compiled->source();
  }

  [[nodiscard]] Json with_system(Json messages) const {
    if (options.system.empty() || messages[0]["role"] == "system" || messages[0]["role"] == "developer")
      return messages;
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", options.system}});
    return messages;
  }

  /// The templates for other programs, which know nothing of `options.system`.
  [[nodiscard]] TemplateSources saved_sources() const {
    TemplateSources saved = sources;
    if (options.system.empty()) return saved;
    if (chat_template) text::add_default_system(saved.plain->text, options.system, chat_template->supports_system());
    if (tool_template) text::add_default_system(saved.tool_use->text, options.system, tool_template->supports_system());
    return saved;
  }

  /// Without a chat template, messages can contain only text.
  static void require_text_only(const Json& messages, const Json& tools) {
    if (!tools.empty()) text::throw_dropped_field("tools");
    for (const Json& message : messages) {
      if (!message.value("tool_calls", Json()).empty()) text::throw_dropped_field("tool_calls");
      if (!message.contains("content") || !message.at("content").is_string()) {
        throw InputError("Without a chat template, each message's \"content\" must be a string.");
      }
    }
  }

  /// Returns the content, preceded by a think block if the message has a reasoning field.
  static std::string text_of(const Json& message) {
    for (const char* field : text::kReasoningFields) {
      const Json reasoning = message.value(field, Json());
      if (!reasoning.is_string() || reasoning == Json("")) continue;
      return text::think_block_of(reasoning.get<std::string>()) + message.at("content").get<std::string>();
    }
    return message.at("content");
  }

  static bool is_trained(const Json& message) {
    return message.at("role") == "assistant" && message.value(text::kTrainField, Json()) != Json(false);
  }

  [[nodiscard]] const std::optional<text::ChatTemplate>& template_for(const Json& tools) const {
    if (tools.is_null() || !sources.tool_use) return chat_template;
    if (!tool_template) throw SettingError("model.template", tool_template_problem);
    return tool_template;
  }

  /// Follows Pai-Megatron-Patch: tokenizes prompt and reply as one text, and masks as many leading tokens as the prompt
  /// alone has. The system message is ignored.
  [[nodiscard]] LabelledTokens join_as_pai(const Json& messages) const {
    const std::size_t first = messages.front().at("role") == "system" ? 1 : 0;
    if (messages.size() != first + 2 || messages[first].at("role") != "user" ||
        messages.back().at("role") != "assistant") {
      throw InputError("model.template pai takes one prompt and one reply, both as text.");
    }
    const auto ids_of = [&](const std::string& text) {
      LabelledTokens tokens;
      for (const Token id : files->tokenizer().prefix()) tokens.append(id, false);
      files->tokenizer().encode(text, {}, tokens);
      return tokens.input_ids;
    };
    const std::string prompt = text_of(messages[first]);
    const std::size_t masked = ids_of(prompt).size();
    LabelledTokens tokens;
    for (const Token id : ids_of(prompt + text_of(messages.back()))) {
      tokens.append(id, is_trained(messages.back()) && tokens.input_ids.size() >= masked);
    }
    if (tokens.input_ids.empty() || tokens.input_ids.back() != eos_token_id) {
      tokens.append(eos_token_id, is_trained(messages.back()));
    }
    return tokens;
  }

  /// Each message is tokenized alone, so that a prompt's tokens do not depend on the reply that follows.
  [[nodiscard]] LabelledTokens join_contents(const Json& messages) const {
    LabelledTokens tokens;
    for (const Json& message : messages) {
      const std::string content = text_of(message);
      const text::Span supervised{.end = is_trained(message) ? content.size() : 0};
      const std::size_t before = tokens.input_ids.size();
      files->tokenizer().encode(content, {&supervised, 1}, tokens);
      const bool is_ended = tokens.input_ids.size() > before && tokens.input_ids.back() == eos_token_id;
      if (message.at("role") == "assistant" && !is_ended) tokens.append(eos_token_id, is_trained(message));
    }
    const std::vector<Token>& prefix = files->tokenizer().prefix();
    if (std::ranges::mismatch(prefix, tokens.input_ids).in1 != prefix.end()) {
      tokens.input_ids.insert(tokens.input_ids.begin(), prefix.begin(), prefix.end());
      tokens.labels.insert(tokens.labels.begin(), prefix.size(), kNoLoss);
    }
    return tokens;
  }
};

TextFormat TextFormat::load(const std::optional<fs::path>& folder, const std::string& chat_template,
                            const TemplateOptions& options) {
  auto files =
      std::make_shared<const TokenizerFiles>(folder ? TokenizerFiles::read(*folder) : TokenizerFiles::byte_tokenizer());
  return TextFormat(Impl::make(std::move(files), chat_template, options));
}

TextFormat TextFormat::with_template(const std::string& chat_template) const {
  return TextFormat(Impl::make(impl_->files, chat_template, impl_->options));
}

TextFormat TextFormat::with_system(std::string system) const {
  auto impl = std::make_shared<Impl>(*impl_);
  impl->options.system = std::move(system);
  return TextFormat(std::move(impl));
}

const std::string& TextFormat::default_system() const { return impl_->options.system; }

std::int64_t TextFormat::vocabulary_size() const { return impl_->files->tokenizer().size(); }

std::string TextFormat::render_prompt(const Json& messages, const Json& tools) const {
  const std::string prompt = impl_->template_for(tools).value().render_prompt(impl_->with_system(messages), tools);
  text::PieceBuffer buffer;
  return std::string(text::unescape_tokens({.text = prompt}, buffer).text);
}

std::string TextFormat::printed_date() const {
  const auto prints_date = [](const std::optional<TemplateSource>& source) {
    return source && source->text.find("strftime_now") != std::string::npos;
  };
  return prints_date(impl_->sources.plain) || prints_date(impl_->sources.tool_use) ? impl_->options.date : "";
}

bool TextFormat::has_chat_template() const { return impl_->chat_template.has_value(); }

std::optional<Token> TextFormat::bos_token_id() const { return special_token("bos_token"); }

std::optional<Token> TextFormat::special_token(const std::string& name) const {
  const auto named = impl_->files->special_tokens().find(name);
  return named == impl_->files->special_tokens().end() ? std::nullopt : impl_->files->tokenizer().find(named->second);
}

Token TextFormat::eos_token_id() const { return impl_->eos_token_id; }

std::string TextFormat::end_of_turn() const {
  const auto& chat_template = impl_->chat_template;
  return chat_template ? chat_template->end_of_turn() : impl_->files->special_tokens().at("eos_token");
}

std::vector<Token> TextFormat::stop_tokens() const {
  std::vector<Token> stops{eos_token_id()};
  if (const auto& with_tools = impl_->tool_template ? impl_->tool_template : impl_->chat_template;
      with_tools && !with_tools->end_of_calls().empty()) {
    stops.insert(stops.begin(), impl_->files->tokenizer().id_of(with_tools->end_of_calls()));
  }
  const std::string marker = end_of_turn();
  // A marker that is ordinary text could also occur inside a reply.
  const auto added = impl_->files->tokenizer().find_added_token(marker);
  if (added && added->size() == marker.size()) {
    const Token id = impl_->files->tokenizer().id_of(marker);
    if (id != eos_token_id()) stops.push_back(id);
  }
  return stops;
}

std::vector<Token> TextFormat::encode(std::string_view text, bool add_special_tokens) const {
  const text::Tokenizer& tokenizer = impl_->files->tokenizer();
  LabelledTokens tokens;
  tokenizer.encode(text, {}, tokens);
  std::vector<Token> ids = std::move(tokens.input_ids);
  if (add_special_tokens) {
    ids.insert(ids.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
    ids.insert(ids.end(), tokenizer.suffix().begin(), tokenizer.suffix().end());
  }
  return ids;
}

std::string TextFormat::decode(std::span<const Token> tokens) const { return impl_->files->tokenizer().decode(tokens); }

std::vector<LabelledTokens> TextFormat::encode_chat(const Json& messages, const Json& tools,
                                                    const Json& variables) const {
  check_chat(messages, tools);
  const Json chat = impl_->with_system(messages);
  const auto& chat_template = impl_->template_for(tools);
  if (!chat_template) {
    Impl::require_text_only(chat, tools);
    return {impl_->is_pai ? impl_->join_as_pai(chat) : impl_->join_contents(chat)};
  }
  std::vector<LabelledTokens> samples;
  for (const text::ChatSample& sample : chat_template->render_chat(chat, tools, variables)) {
    impl_->files->tokenizer().encode(sample.text, sample.replies, samples.emplace_back(), /*is_escaped=*/true);
  }
  return samples;
}

std::vector<Token> TextFormat::encode_prompt(const Json& messages, const Json& tools, const Json& variables) const {
  check_chat(messages, tools);
  const Json chat = impl_->with_system(messages);
  const auto& chat_template = impl_->template_for(tools);
  if (!chat_template) {
    Impl::require_text_only(chat, tools);
    const bool skips_system = impl_->is_pai && chat.front().at("role") == "system";
    return impl_->join_contents(Json(chat.begin() + (skips_system ? 1 : 0), chat.end())).input_ids;
  }
  LabelledTokens tokens;
  impl_->files->tokenizer().encode(chat_template->render_prompt(chat, tools, variables), {}, tokens,
                                   /*is_escaped=*/true);
  return std::move(tokens.input_ids);
}

std::string TextFormat::fingerprint() const {
  Hasher hasher;
  impl_->files->add_to(hasher);
  if (impl_->is_pai) hasher.add(std::string("pai"));
  if (const std::string date = printed_date(); !date.empty()) hasher.add(date);
  if (!default_system().empty()) hasher.add(json_line({"system", default_system()}));
  const TemplateSources& sources = impl_->sources;
  for (const auto* source : {&sources.plain, &sources.tool_use})
    hasher.add(json_line(*source ? Json((*source)->text) : Json()));
  return hasher.digest();
}

Json TextFormat::tokenizer_json() const { return impl_->files->to_json(); }

std::string TextFormat::chat_template_source() const {
  const TemplateSources saved = impl_->saved_sources();
  return saved.plain ? saved.plain->text : std::string();
}

void TextFormat::save(const fs::path& folder) const { impl_->files->write(folder, impl_->saved_sources()); }

}  // namespace trainyard
