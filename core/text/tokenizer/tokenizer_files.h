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

/// What a Hugging Face folder says about text, read as transformers reads it. The exception is that tokenizer.json and
/// tokenizer.model are always followed as written, since the model was trained on them, where transformers 5 may build
/// a tokenizer class's own pipeline instead.
///
/// A tokenizer stored in any other way is turned into a tokenizer.json, so training and the export share one.
class TokenizerFiles {
 public:
  /// Throws InputError.
  static TokenizerFiles read(const std::filesystem::path& folder);
  /// Ids 0 to 255 are the bytes; then come <|endoftext|>, <|im_start|> and <|im_end|>. Its template is ChatML.
  static TokenizerFiles for_bytes();

  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }
  /// By variable name, such as eos_token, which is always there. The tokenizer knows each of them.
  [[nodiscard]] const std::map<std::string, std::string>& special_tokens() const { return special_tokens_; }
  [[nodiscard]] TemplateSources templates() const { return own_templates(folder_, config_); }

  /// tokenizer.json, with the tokens that the config adds.
  [[nodiscard]] Json description() const;
  /// Adds all that decides a text's ids.
  void add_to(Hasher& hasher) const;

  void write(const std::filesystem::path& folder, const TemplateSources& templates) const;

 private:
  TokenizerFiles(std::filesystem::path folder, Json config) : folder_(std::move(folder)), config_(std::move(config)) {}

  void build(Description& description);
  void adopt(Description converted);
  void read_vocabulary(const std::filesystem::path& file);

  std::filesystem::path folder_;
  /// tokenizer_config.json, with the older files folded in.
  Json config_;
  /// tokenizer.json, byte for byte.
  std::string description_;
  /// tokenizer.model, if the folder has one.
  std::string sentencepiece_;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::map<std::string, std::string> special_tokens_;
};

}  // namespace trainyard::text
