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

/// What a chat template is given beside each chat.
struct TemplateOptions {
  Json variables;    ///< Null, or an object such as {"enable_thinking": false}. A chat's own win.
  std::string date;  ///< What it prints as today's, as YYYY-MM-DD. Empty: today.
};

/// How one model reads and writes text: its tokenizer, special tokens and chat template. Cheap to copy, and safe to
/// use from several threads.
class TextFormat {
 public:
  TextFormat() = default;

  /// From a Hugging Face folder's tokenizer files; with no folder, the presets' tokenizer of 256 bytes and a few
  /// special tokens, whose own template is ChatML. `chat_template` is the model.template setting. Throws InputError.
  static TextFormat load(const std::optional<std::filesystem::path>& folder, const std::string& chat_template,
                         const TemplateOptions& options = {});
  /// The same tokenizer with another model.template.
  [[nodiscard]] TextFormat with_template(const std::string& chat_template) const;

  /// One more than the largest id.
  [[nodiscard]] std::int64_t vocabulary_size() const;
  [[nodiscard]] bool has_chat_template() const;
  [[nodiscard]] std::optional<Token> begin_token() const;
  /// The token that ends a document.
  [[nodiscard]] Token end_token() const;
  /// The tokens that end a reply: the end token, and the template's end-of-turn token where that differs.
  [[nodiscard]] std::vector<Token> stop_tokens() const;
  /// The text that closes a reply, or nothing. Where the tokenizer has no token for it, as with ChatML on GPT-2, no
  /// stop token stands for it and generation has to watch the text.
  [[nodiscard]] std::string end_of_turn() const;

  /// As transformers' `tokenizer(text, add_special_tokens=...)`.
  [[nodiscard]] std::vector<Token> encode(std::string_view text, bool add_special_tokens) const;
  /// The tokens' bytes, which may end in the middle of a UTF-8 character.
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

  /// `messages` is an array of {role, content} in OpenAI's format, with the arguments of tool calls as objects. Loss
  /// falls on each assistant reply and its end-of-turn token, unless its "train" is false. Each reply follows the
  /// tokens that encode_prompt() gives for the messages before it, which takes several samples where the template
  /// prints earlier turns differently as a chat goes on. With no template the contents are joined as they are, each
  /// reply followed by the end token. `tools` is null, or the array of JSON schemas that the assistant may call.
  /// `variables` is null, or an object for the template. Throws InputError where the template refuses the chat or would
  /// lose a part.
  [[nodiscard]] std::vector<LabelledTokens> encode_chat(const Json& messages, const Json& tools = {},
                                                        const Json& variables = {}) const;
  /// The chat up to where the assistant's next reply begins.
  [[nodiscard]] std::vector<Token> encode_prompt(const Json& messages, const Json& tools = {},
                                                 const Json& variables = {}) const;
  /// The text that those ids stand for. Only where there is a chat template.
  [[nodiscard]] std::string render_prompt(const Json& messages, const Json& tools = {}) const;
  /// The date that the template prints, as YYYY-MM-DD; empty if it prints none.
  [[nodiscard]] std::string printed_date() const;

  /// A checksum that changes whenever the tokenizer, its special tokens or the template in use do.
  [[nodiscard]] std::string fingerprint() const;
  /// The tokenizer as tokenizer.json describes one, whatever file it came from. "added_tokens" has every added token
  /// once, in the order of the ids, with "id", "content" and "special". Merges may be in either layout. Walk the
  /// vocabulary: looking a key up in it is slow.
  [[nodiscard]] Json tokenizer_description() const;
  /// By variable name, such as "eos_token" or "pad_token".
  [[nodiscard]] std::optional<Token> special_token(const std::string& name) const;
  /// The Jinja source of the template in use for chats without tools; empty if there is none.
  [[nodiscard]] std::string chat_template_source() const;

  /// Writes the tokenizer files and the template in use, such that both transformers and load() read them.
  void save(const std::filesystem::path& folder) const;

 private:
  struct Parts;
  explicit TextFormat(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace trainyard
