#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "base/hash.h"
#include "base/json.h"
#include "text/tokenizer/model_templates.h"
#include "text/tokenizer/tokenizer.h"

namespace trainyard::text {

/// Loads and saves a Hugging Face folder's tokenizer files as transformers does, with one exception: tokenizer.json and
/// tokenizer.model are always used as written, since the model was trained with them. transformers 5 may substitute a
/// tokenizer class's own pipeline.
/// Other formats are converted to tokenizer.json, so that training and export use the same tokenizer.
class TokenizerFiles {
 public:
  /// Throws InputError.
  static TokenizerFiles read(const std::filesystem::path& folder);
  /// Ids 0 to 255 are the bytes; then come <|endoftext|>, <|im_start|> and <|im_end|>. Its template is ChatML.
  static TokenizerFiles byte_tokenizer();

  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }
  /// The special tokens by name. eos_token is always present, and every token has an id.
  [[nodiscard]] const std::map<std::string, std::string>& special_tokens() const { return special_tokens_; }
  [[nodiscard]] TemplateSources templates() const { return read_chat_templates(folder_, config_); }

  /// tokenizer.json, with the tokens that the config adds.
  [[nodiscard]] Json to_json() const;
  /// Hashes everything that affects token ids.
  void add_to(Hasher& hasher) const;

  void write(const std::filesystem::path& folder, const TemplateSources& templates) const;

 private:
  TokenizerFiles(std::filesystem::path folder, Json config) : folder_(std::move(folder)), config_(std::move(config)) {}

  void build(TokenizerJson& json);
  void build_converted(TokenizerJson converted);
  void read_vocabulary(const std::filesystem::path& file);

  std::filesystem::path folder_;
  /// tokenizer_config.json, merged with the legacy files.
  Json config_;
  /// tokenizer.json, byte for byte.
  std::string json_;
  /// tokenizer.model, if the folder has one.
  std::string sentencepiece_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::map<std::string, std::string> special_tokens_;
};

}  // namespace trainyard::text
