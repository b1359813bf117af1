#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/hash.h"
#include "base/json.h"
#include "text/chat_template.h"
#include "text/text_format.h"
#include "text/tokenizer.h"

namespace trainyard::text {

/// What a Hugging Face folder says about text, read as transformers reads it. The exception is that tokenizer.json is
/// always followed as written, since the model was trained on it, where transformers 5 may build a tokenizer class's
/// own pipeline instead.
class TokenizerFiles {
 public:
  /// Throws InputError.
  static TokenizerFiles read(const std::filesystem::path& folder);
  /// Ids 0 to 255 are the bytes; then come <|endoftext|>, <|im_start|> and <|im_end|>. Its template is ChatML.
  static TokenizerFiles for_bytes();

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  /// By variable name, such as eos_token, which is always there. The tokenizer knows each of them.
  [[nodiscard]] const std::map<std::string, std::string>& special_tokens() const { return special_tokens_; }
  /// Throws SettingError where there are several and none is the default.
  [[nodiscard]] std::optional<TemplateSource> own_template() const;

  /// tokenizer.json, with the tokens that the config adds.
  [[nodiscard]] Json description() const;
  [[nodiscard]] std::vector<SentencePiece> sentencepiece_pieces() const;
  /// Adds all that decides a text's ids.
  void add_to(Hasher& hasher) const;

  /// Replaces the folder's template with `chat_template`, or with none.
  void write(const std::filesystem::path& folder, const std::optional<std::string>& chat_template) const;

 private:
  TokenizerFiles(std::filesystem::path folder, std::string description, Json config);

  std::filesystem::path folder_;
  /// tokenizer.json, byte for byte.
  std::string description_;
  /// tokenizer_config.json, with special_tokens_map.json folded in.
  Json config_;
  Tokenizer tokenizer_;
  std::map<std::string, std::string> special_tokens_;
};

}  // namespace trainyard::text
