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
#include "text/guards.h"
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

/// Noon, so that no change of the clocks moves it to another day.
std::time_t time_of(const std::string& date) {
  std::tm day{};
  const char* end = ::strptime(date.c_str(), "%Y-%m-%d", &day);
  if (end == nullptr || *end != '\0') {
    throw SettingError("model.template_date", fmt::format("'{}' is no date. Write it as in 2025-03-31.", date));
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

struct TextFormat::Parts {
  std::shared_ptr<const TokenizerFiles> files;
  TemplateOptions options;
  TemplateSources sources;
  std::optional<text::ChatTemplate> chat_template;
  std::optional<text::ChatTemplate> tool_template;
  /// Why there is no `tool_template` for its source. Only a chat that needs it is refused.
  std::string tool_template_problem;
  bool is_pai = false;
  Token end_token = 0;

  static std::shared_ptr<const Parts> make(std::shared_ptr<const TokenizerFiles> files, const std::string& setting,
                                           TemplateOptions options) {
    if (options.date.empty()) options.date = fmt::format("{:%Y-%m-%d}", fmt::localtime(std::time(nullptr)));
    auto parts = std::make_shared<Parts>(Parts{.files = std::move(files), .options = std::move(options)});
    parts->end_token = parts->files->tokenizer().id_of(parts->files->special_tokens().at("eos_token"));
    parts->sources = choose_templates(setting, *parts->files);
    parts->is_pai = setting == "pai";
    parts->compile(parts->sources.plain, parts->chat_template, false);
    try {
      parts->compile(parts->sources.tool_use, parts->tool_template, true);
    } catch (const SettingError& error) {
      parts->tool_template_problem = error.problem();
    }
    return parts;
  }

  void compile(std::optional<TemplateSource>& source, std::optional<text::ChatTemplate>& compiled,
               bool for_tools) const {
    if (!source) return;
    compiled.emplace(text::with_defaults(*source, options.variables), files->special_tokens(), files->tokenizer(),
                     for_tools, time_of(options.date));
    source = compiled->source();
  }

  /// With no template, only text has a place.
  static void require_text_alone(const Json& messages, const Json& tools) {
    if (!tools.empty()) text::refuse_loss_of("tools");
    for (const Json& message : messages) {
      if (!message.value("tool_calls", Json()).empty()) text::refuse_loss_of("tool_calls");
      if (!message.contains("content") || !message.at("content").is_string()) {
        throw InputError("Without a chat template, each message's \"content\" must be a string.");
      }
    }
  }

  /// The content, after any reasoning that has a field of its own.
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

  /// As Pai's script has it: prompt and reply are tokenized as one text, whose first tokens, as many as the prompt
  /// alone has, carry no loss. It reads no system message.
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
    if (tokens.input_ids.empty() || tokens.input_ids.back() != end_token) {
      tokens.append(end_token, is_trained(messages.back()));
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
      const bool is_ended = tokens.input_ids.size() > before && tokens.input_ids.back() == end_token;
      if (message.at("role") == "assistant" && !is_ended) tokens.append(end_token, is_trained(message));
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
      std::make_shared<const TokenizerFiles>(folder ? TokenizerFiles::read(*folder) : TokenizerFiles::for_bytes());
  return TextFormat(Parts::make(std::move(files), chat_template, options));
}

TextFormat TextFormat::with_template(const std::string& chat_template) const {
  return TextFormat(Parts::make(parts_->files, chat_template, parts_->options));
}

std::int64_t TextFormat::vocabulary_size() const { return parts_->files->tokenizer().size(); }

std::string TextFormat::render_prompt(const Json& messages, const Json& tools) const {
  const std::string prompt = parts_->template_for(tools).value().render_prompt(messages, tools);
  text::PieceBuffer buffer;
  return std::string(text::unguarded({.text = prompt}, buffer).text);
}

std::string TextFormat::printed_date() const {
  const auto prints_date = [](const std::optional<TemplateSource>& source) {
    return source && source->text.find("strftime_now") != std::string::npos;
  };
  return prints_date(parts_->sources.plain) || prints_date(parts_->sources.tool_use) ? parts_->options.date : "";
}

bool TextFormat::has_chat_template() const { return parts_->chat_template.has_value(); }

std::optional<Token> TextFormat::begin_token() const { return special_token("bos_token"); }

std::optional<Token> TextFormat::special_token(const std::string& name) const {
  const auto named = parts_->files->special_tokens().find(name);
  return named == parts_->files->special_tokens().end() ? std::nullopt : parts_->files->tokenizer().find(named->second);
}

Token TextFormat::end_token() const { return parts_->end_token; }

std::string TextFormat::end_of_turn() const {
  const auto& chat_template = parts_->chat_template;
  return chat_template ? chat_template->end_of_turn() : parts_->files->special_tokens().at("eos_token");
}

std::vector<Token> TextFormat::stop_tokens() const {
  std::vector<Token> stops{end_token()};
  const std::string marker = end_of_turn();
  // A marker that is ordinary text could also occur inside a reply.
  const auto added = parts_->files->tokenizer().find_added_token(marker);
  if (added && added->size() == marker.size()) {
    const Token id = parts_->files->tokenizer().id_of(marker);
    if (id != end_token()) stops.push_back(id);
  }
  return stops;
}

std::vector<Token> TextFormat::encode(std::string_view text, bool add_special_tokens) const {
  const text::Tokenizer& tokenizer = parts_->files->tokenizer();
  LabelledTokens tokens;
  tokenizer.encode(text, {}, tokens);
  std::vector<Token> ids = std::move(tokens.input_ids);
  if (add_special_tokens) {
    ids.insert(ids.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
    ids.insert(ids.end(), tokenizer.suffix().begin(), tokenizer.suffix().end());
  }
  return ids;
}

std::string TextFormat::decode(std::span<const Token> tokens) const {
  return parts_->files->tokenizer().decode(tokens);
}

std::vector<LabelledTokens> TextFormat::encode_chat(const Json& messages, const Json& tools,
                                                    const Json& variables) const {
  check_chat(messages, tools);
  const auto& chat_template = parts_->template_for(tools);
  if (!chat_template) {
    Parts::require_text_alone(messages, tools);
    return {parts_->is_pai ? parts_->join_as_pai(messages) : parts_->join_contents(messages)};
  }
  std::vector<LabelledTokens> samples;
  for (const text::ChatSample& sample : chat_template->render_chat(messages, tools, variables)) {
    parts_->files->tokenizer().encode(sample.text, sample.replies, samples.emplace_back(), /*has_guards=*/true);
  }
  return samples;
}

std::vector<Token> TextFormat::encode_prompt(const Json& messages, const Json& tools, const Json& variables) const {
  check_chat(messages, tools);
  const auto& chat_template = parts_->template_for(tools);
  if (!chat_template) {
    Parts::require_text_alone(messages, tools);
    return parts_->join_contents(messages).input_ids;
  }
  LabelledTokens tokens;
  parts_->files->tokenizer().encode(chat_template->render_prompt(messages, tools, variables), {}, tokens,
                                    /*has_guards=*/true);
  return std::move(tokens.input_ids);
}

std::string TextFormat::fingerprint() const {
  Hasher hasher;
  parts_->files->add_to(hasher);
  if (parts_->is_pai) hasher.add(std::string("pai"));
  if (const std::string date = printed_date(); !date.empty()) hasher.add(date);
  const TemplateSources& sources = parts_->sources;
  for (const auto* source : {&sources.plain, &sources.tool_use})
    hasher.add(json_line(*source ? Json((*source)->text) : Json()));
  return hasher.digest();
}

Json TextFormat::tokenizer_description() const { return parts_->files->description(); }

std::string TextFormat::chat_template_source() const {
  return parts_->sources.plain ? parts_->sources.plain->text : std::string();
}

void TextFormat::save(const fs::path& folder) const { parts_->files->write(folder, parts_->sources); }

}  // namespace trainyard
