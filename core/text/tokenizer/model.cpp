#include "text/tokenizer/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/unigram.h"

namespace trainyard::text {

std::unique_ptr<const Model> Model::read(const TokenizerJson& json) {
  // Old files have no "type".
  const char* implied = member(json, "vocab").is_array() ? "Unigram" : "WordPiece";
  const std::string type = json.value("type", json.contains("merges") ? "BPE" : implied);
  if (type == "BPE") return std::make_unique<Bpe>(json);
  if (type == "Unigram") return std::make_unique<Unigram>(json);
  throw_unsupported("tokenizer model", type);
}

Model::Model(std::vector<std::string> token_texts, bool byte_fallback) : vocab_(std::move(token_texts)) {
  ids_.reserve(vocab_.size());
  for (Token id = 0; id < std::ssize(vocab_); ++id) {
    if (!vocab_[id].empty()) ids_[vocab_[id]] = id;
  }
  for (int byte = 0; byte_fallback && byte < 256; ++byte) byte_tokens_.at(byte) = find(fmt::format("<0x{:02X}>", byte));
}

std::optional<Token> Model::find(std::string_view token_text) const {
  const auto found = ids_.find(token_text);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

bool Model::falls_back_to_bytes(std::string_view text) const {
  return std::ranges::all_of(text, [&](unsigned char byte) { return byte_tokens_.at(byte).has_value(); });
}

}  // namespace trainyard::text
