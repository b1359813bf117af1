#include "text/tokenizer/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/unigram.h"

namespace trainyard::text {

std::unique_ptr<const Model> Model::read(const Description& description) {
  // Early files name no type.
  const char* implied = member(description, "vocab").is_array() ? "Unigram" : "WordPiece";
  const std::string type = description.value("type", description.contains("merges") ? "BPE" : implied);
  if (type == "BPE") return std::make_unique<Bpe>(description);
  if (type == "Unigram") return std::make_unique<Unigram>(description);
  refuse_component("tokenizer model", type);
}

Model::Model(std::vector<std::string> spellings, bool byte_fallback) : spellings_(std::move(spellings)) {
  ids_.reserve(spellings_.size());
  for (Token id = 0; id < std::ssize(spellings_); ++id) {
    if (!spellings_[id].empty()) ids_[spellings_[id]] = id;
  }
  for (int byte = 0; byte_fallback && byte < 256; ++byte) byte_tokens_.at(byte) = find(fmt::format("<0x{:02X}>", byte));
}

std::optional<Token> Model::find(std::string_view spelling) const {
  const auto found = ids_.find(spelling);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

bool Model::falls_back_to_bytes(std::string_view text) const {
  return std::ranges::all_of(text, [&](unsigned char byte) { return byte_tokens_.at(byte).has_value(); });
}

}  // namespace trainyard::text
