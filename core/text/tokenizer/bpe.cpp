#include "text/tokenizer/bpe.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::int64_t kMaxUnusedIds = 1 << 18;
constexpr Token kMergedAway = -1;

/// A merge that was possible when it was queued. The lowest rank goes first, and among equals the leftmost.
struct Candidate {
  std::int32_t rank;
  std::int32_t position;
  Token right;
  Token left;
  Token result;

  bool operator>(const Candidate& other) const {
    return rank != other.rank ? rank > other.rank : position > other.position;
  }
};

void check_supported(const TokenizerJson& model) {
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const TokenizerJson& value = member(model, option);
    const bool unused = value.is_null() || value == 0 || (value.is_string() && value.get<std::string>().empty());
    if (!unused) throw_unsupported("BPE option", option);
  }
}

/// A merge is ["a", "b"], or "a b" in older files.
std::pair<std::string_view, std::string_view> parse_merge(const TokenizerJson& merge) {
  if (merge.is_array()) return {merge.at(0).get_ref<const std::string&>(), merge.at(1).get_ref<const std::string&>()};
  const std::string_view both = merge.get_ref<const std::string&>();
  const std::size_t space = both.find(' ');
  if (space == std::string::npos) throw TokenizerError(fmt::format("The merge '{}' is not two tokens.", both));
  return {both.substr(0, space), both.substr(space + 1)};
}

std::vector<std::string> read_vocab(const TokenizerJson& vocabulary) {
  std::vector<std::string> token_texts;
  token_texts.reserve(vocabulary.size());
  for (const auto& [token_text, value] : vocabulary.get_ref<const TokenizerJson::object_t&>()) {
    const std::int64_t id = value.is_number_integer() ? value.get<std::int64_t>() : -1;
    if (id < 0 || id > static_cast<std::int64_t>(vocabulary.size()) + kMaxUnusedIds) {
      throw TokenizerError(fmt::format("The token '{}' has the id {}.", token_text, value.dump()));
    }
    if (id >= std::ssize(token_texts)) token_texts.resize(id + 1);
    if (!token_texts[id].empty()) throw TokenizerError(fmt::format("Two tokens have the id {}.", id));
    token_texts[id] = token_text;
  }
  return token_texts;
}

}  // namespace

/// A node in the doubly linked list of a word's tokens.
struct Bpe::Symbol {
  Token id = 0;
  bool supervised = false;
  std::int32_t previous = 0;
  std::int32_t next = 0;
};

Bpe::Bpe(const TokenizerJson& json)
    : Model(read_vocab(json.at("vocab")), flag(json, "byte_fallback")),
      fuse_unknown_(flag(json, "fuse_unk")),
      ignore_merges_(flag(json, "ignore_merges")) {
  check_supported(json);
  index_characters();
  read_merges(json.at("merges"));
  const TokenizerJson& unknown = member(json, "unk_token");
  if (!unknown.is_null()) unknown_ = require(unknown.get<std::string>());
}

void Bpe::index_characters() {
  for (Token id = 0; id < std::ssize(vocab()); ++id) {
    const Character first = first_character(vocab()[id]);
    if (first.size == 0 || first.size != vocab()[id].size()) continue;
    if (first.code >= characters_.size()) characters_.resize(first.code + 1);
    characters_[first.code] = id;
  }
}

void Bpe::read_merges(const TokenizerJson& merges) {
  std::int32_t rank = 0;
  std::string joined;
  for (const TokenizerJson& merge : merges) {
    const auto [left, right] = parse_merge(merge);
    if (merge.is_string() && left.starts_with("#version")) continue;
    joined.assign(left).append(right);
    merges_.set(require(left), require(right), {.rank = rank++, .result = require(joined)});
    merges_across_words_ |= right.starts_with(kMetaspace) && !left.ends_with(kMetaspace);
  }
}

/// Requires an unknown token, since dropping an out-of-vocabulary character could join two runs of spaces.
bool Bpe::never_merges_across_words() const {
  return !merges_across_words_ && !ignore_merges_ && find(kMetaspace) && unknown_ &&
         !vocab()[*unknown_].ends_with(kMetaspace);
}

Token Bpe::require(std::string_view token_text) const {
  if (const auto id = find(token_text)) return *id;
  throw TokenizerError(fmt::format("The token '{}' is used but is not in the vocabulary.", token_text));
}

/// As in the tokenizers library, an out-of-vocabulary character is dropped if there is no unknown token.
void Bpe::split_into_symbols(const Piece& word, std::vector<Symbol>& symbols) const {
  const std::string_view text = word.text;
  bool after_unknown = false;
  for (std::size_t begin = 0; begin < text.size();) {
    const auto [code, size] = first_character(text.substr(begin));
    const std::string_view character = text.substr(begin, size);
    const bool supervised = word.supervised({.begin = begin, .end = begin + character.size()});
    begin += character.size();
    if (const auto id = code < characters_.size() ? characters_[code] : std::nullopt) {
      symbols.push_back({.id = *id, .supervised = supervised});
      after_unknown = false;
    } else if (falls_back_to_bytes(character)) {
      // Like the library, emit a pending unknown token after the byte tokens.
      for (const char byte : character) {
        symbols.insert(symbols.end() - (after_unknown ? 1 : 0), {.id = byte_token(byte), .supervised = supervised});
      }
    } else if (unknown_) {
      if (!after_unknown || !fuse_unknown_) symbols.push_back({.id = *unknown_});
      symbols.back().supervised |= supervised;
      after_unknown = true;
    }
  }
}

void Bpe::merge(std::vector<Symbol>& symbols) const {
  const auto size = static_cast<std::int32_t>(symbols.size());
  thread_local std::vector<Candidate> queue;
  queue.clear();
  const auto consider = [&](std::int32_t position) {
    if (position < 0 || symbols[position].next >= size) return;
    const Token left = symbols[position].id;
    const Token right = symbols[symbols[position].next].id;
    const Merge* found = merges_.find(left, right);
    if (found == nullptr) return;
    queue.push_back({.rank = found->rank, .position = position, .right = right, .left = left, .result = found->result});
    std::ranges::push_heap(queue, std::greater<>());
  };
  for (std::int32_t i = 0; i < size; ++i) {
    symbols[i].previous = i - 1;
    symbols[i].next = i + 1;
    consider(i);
  }
  while (!queue.empty()) {
    std::ranges::pop_heap(queue, std::greater<>());
    const Candidate best = queue.back();
    queue.pop_back();
    Symbol& left = symbols[best.position];
    if (left.id != best.left || left.next >= size || symbols[left.next].id != best.right) continue;

    Symbol& right = symbols[left.next];
    left.id = best.result;
    left.supervised |= right.supervised;
    left.next = right.next;
    right.id = kMergedAway;
    if (left.next < size) symbols[left.next].previous = best.position;
    consider(left.previous);
    consider(best.position);
  }
}

void Bpe::encode(const Piece& word, LabelledTokens& tokens) const {
  if (const auto whole = ignore_merges_ ? find(word.text) : std::nullopt) {
    tokens.append(*whole, word.supervised());
    return;
  }
  thread_local std::vector<Symbol> symbols;
  symbols.clear();
  split_into_symbols(word, symbols);
  merge(symbols);
  for (const Symbol& symbol : symbols) {
    if (symbol.id != kMergedAway) tokens.append(symbol.id, symbol.supervised);
  }
}

}  // namespace trainyard::text
