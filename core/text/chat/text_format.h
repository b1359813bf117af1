#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/token.h"

namespace trainyard {

/// Options that the chat template receives with every chat.
struct TemplateOptions {
  Json variables;    ///< Null, or an object such as {"enable_thinking": false}. A chat's own variables override these.
  std::string date;  ///< The date that the template renders as today, as YYYY-MM-DD. Empty means today.
  /// The system message of each chat that has none. Empty keeps the one that save() wrote into the template, if any.
  std::string system;
};

/// A model's tokenizer, special tokens and chat template: the counterpart of transformers' AutoTokenizer. Cheap to copy
/// and thread-safe.
class TextFormat {
 public:
  TextFormat() = default;

  /// Loads a Hugging Face folder's tokenizer files. Without a folder, returns the presets' byte tokenizer (256 bytes
  /// and a few special tokens, with ChatML). `chat_template` is the model.template setting. Throws InputError.
  static TextFormat load(const std::optional<std::filesystem::path>& folder, const std::string& chat_template,
                         const TemplateOptions& options = {});
  /// The same tokenizer with another model.template.
  [[nodiscard]] TextFormat with_template(const std::string& chat_template) const;
  /// The same with another default system message, or with none.
  [[nodiscard]] TextFormat with_system(std::string system) const;
  /// The system message that each chat without one gets, or empty.
  [[nodiscard]] const std::string& default_system() const;

  /// One more than the largest id.
  [[nodiscard]] std::int64_t vocabulary_size() const;
  [[nodiscard]] bool has_chat_template() const;
  [[nodiscard]] std::optional<Token> bos_token_id() const;
  /// The EOS token.
  [[nodiscard]] Token eos_token_id() const;
  /// The tokens that end generation: EOS, and the template's tokens that end a turn or a tool call.
  [[nodiscard]] std::vector<Token> stop_tokens() const;
  /// The text that ends a reply, or empty. If the tokenizer has no token for it, as with ChatML on GPT-2, generation
  /// must treat it as a stop string.
  [[nodiscard]] std::string end_of_turn() const;

  /// Equivalent to transformers' `tokenizer(text, add_special_tokens=...)`.
  [[nodiscard]] std::vector<Token> encode(std::string_view text, bool add_special_tokens) const;
  /// Returns the tokens' bytes, which may end in the middle of a UTF-8 character.
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

  /// Tokenizes a chat for training. `messages` is an array of {role, content} in the OpenAI format, with tool call
  /// arguments as objects. `tools` is null or an array of JSON schemas, and `variables` is null or an object of
  /// template variables.
  /// The loss mask covers each assistant reply and its end-of-turn token, unless the reply's "train" field is false.
  /// Each reply follows exactly the tokens that encode_prompt() returns for the preceding messages, so a template that
  /// re-renders earlier turns yields several samples. Without a template, the contents are concatenated, with EOS after
  /// each reply.
  /// Throws InputError if the template rejects the chat or would drop part of it.
  [[nodiscard]] std::vector<LabelledTokens> encode_chat(const Json& messages, const Json& tools = {},
                                                        const Json& variables = {}) const;
  /// Tokenizes a chat for generation, like apply_chat_template with add_generation_prompt=True.
  [[nodiscard]] std::vector<Token> encode_prompt(const Json& messages, const Json& tools = {},
                                                 const Json& variables = {}) const;
  /// Returns the text that encode_prompt() tokenizes. Requires a chat template.
  [[nodiscard]] std::string render_prompt(const Json& messages, const Json& tools = {}) const;
  /// The date that the template renders, as YYYY-MM-DD. Empty if it renders no date.
  [[nodiscard]] std::string printed_date() const;

  /// A checksum that changes whenever the tokenizer, its special tokens or the template in use do.
  [[nodiscard]] std::string fingerprint() const;
  /// Returns the tokenizer as a tokenizer.json, whichever files it was loaded from. "added_tokens" lists every added
  /// token once, sorted by id, with "id", "content" and "special". Merges may be pairs or strings. Key lookup in the
  /// vocabulary is slow, so iterate over it.
  [[nodiscard]] Json tokenizer_json() const;
  /// Looks up a special token by name, such as "eos_token" or "pad_token".
  [[nodiscard]] std::optional<Token> special_token(const std::string& name) const;
  /// The Jinja source of the template in use for chats without tools, as save() writes it; empty if there is none.
  [[nodiscard]] std::string chat_template_source() const;

  /// Like save_pretrained: writes the tokenizer files and the template in use, for both transformers and load(). The
  /// template adds the default system message itself.
  void save(const std::filesystem::path& folder) const;

 private:
  struct Impl;
  explicit TextFormat(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace trainyard
