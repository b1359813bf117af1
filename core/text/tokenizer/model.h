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
#include "text/tokenizer/description.h"

namespace trainyard::text {

/// How sentencepiece spells a space.
constexpr std::string_view kSpaceMark = "▁";

/// The "model" of tokenizer.json: a vocabulary, and the rule that turns a word into its tokens.
class Model {
 public:
  /// Throws DescriptionError, or nlohmann's exceptions where the description has the wrong shape.
  static std::unique_ptr<const Model> read(const Description& description);

  // The index points into the spellings.
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  Model(Model&&) = delete;
  Model& operator=(Model&&) = delete;
  virtual ~Model() = default;

  /// By id; empty where an id is unused.
  [[nodiscard]] const std::vector<std::string>& spellings() const { return spellings_; }
  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const;

  /// Appends the word's tokens.
  virtual void encode(const Piece& word, LabelledTokens& tokens) const = 0;
  /// Whether cutting a word before each run of space marks leaves its tokens as they are.
  [[nodiscard]] virtual bool never_joins_words() const { return false; }

 protected:
  Model(std::vector<std::string> spellings, bool byte_fallback);

  /// Whether `text` may be spelled with tokens such as <0x0A>.
  [[nodiscard]] bool falls_back_to_bytes(std::string_view text) const;
  [[nodiscard]] Token byte_token(char byte) const {
    return byte_tokens_.at(static_cast<unsigned char>(byte)).value_or(0);
  }

 private:
  std::vector<std::string> spellings_;
  std::unordered_map<std::string_view, Token> ids_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace trainyard::text
