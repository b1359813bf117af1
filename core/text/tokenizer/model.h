#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/piece.h"
#include "text/token.h"
#include "text/tokenizer/tokenizer_json.h"

namespace trainyard::text {

/// The metaspace character, which represents a space in sentencepiece.
constexpr std::string_view kMetaspace = "▁";

/// The "model" of tokenizer.json: a vocabulary, and the algorithm that splits a word into tokens.
class Model {
 public:
  /// Throws TokenizerError, or nlohmann's exceptions if the JSON has the wrong structure.
  static std::unique_ptr<const Model> read(const TokenizerJson& json);

  // `ids_` holds views into `vocab_`.
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  Model(Model&&) = delete;
  Model& operator=(Model&&) = delete;
  virtual ~Model() = default;

  /// The token strings by id. Empty for an unused id.
  [[nodiscard]] const std::vector<std::string>& vocab() const { return vocab_; }
  [[nodiscard]] std::optional<Token> find(std::string_view token_text) const;

  /// Appends the word's tokens.
  virtual void encode(const Piece& word, LabelledTokens& tokens) const = 0;
  /// Whether splitting a word before each run of metaspaces leaves its tokens unchanged.
  [[nodiscard]] virtual bool never_merges_across_words() const { return false; }

 protected:
  Model(std::vector<std::string> token_texts, bool byte_fallback);

  /// Whether `text` can be encoded with byte fallback tokens such as <0x0A>.
  [[nodiscard]] bool falls_back_to_bytes(std::string_view text) const;
  [[nodiscard]] Token byte_token(char byte) const {
    return byte_tokens_.at(static_cast<unsigned char>(byte)).value_or(0);
  }

 private:
  std::vector<std::string> vocab_;
  std::unordered_map<std::string_view, Token> ids_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace trainyard::text
