#include "text/tokenizer/byte_vocabularies.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <tuple>
#include <unordered_map>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/base64.h"
#include "text/tokenizer/word_patterns.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr int kQwenExtraTokens = 205;
// Qwen's longest token has 128 bytes. Finding a token's merges is quadratic in its length.
constexpr std::size_t kMaxTokenBytes = 2048;

TokenizerJson byte_level(bool add_prefix_space, bool use_regex) {
  return {
      {"type", "ByteLevel"}, {"add_prefix_space", add_prefix_space}, {"trim_offsets", false}, {"use_regex", use_regex}};
}

TokenizerJson with_model(TokenizerJson vocabulary, TokenizerJson merges) {
  TokenizerJson json{{"version", "1.0"},
                     {"added_tokens", TokenizerJson::array()},
                     {"pre_tokenizer", byte_level(false, false)},
                     {"decoder", byte_level(false, false)}};
  TokenizerJson& model = json["model"];
  model["type"] = "BPE";
  model["vocab"] = std::move(vocabulary);
  model["merges"] = std::move(merges);
  return json;
}

void set_pre_tokenizer(TokenizerJson& json, WordSplitter rule, bool add_prefix_space) {
  json["pre_tokenizer"] = byte_level(add_prefix_space, rule == WordSplitter::kGpt2);
  if (rule == WordSplitter::kGpt2) return;
  const std::string_view regex = rule == WordSplitter::kQwen35 ? kQwen35Regex : kQwenRegex;
  const TokenizerJson split{
      {"type", "Split"}, {"pattern", {{"Regex", regex}}}, {"behavior", "Isolated"}, {"invert", false}};
  json["normalizer"] = {{"type", "NFC"}};
  json["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {split, json["pre_tokenizer"]}}};
}

void add_special_token(TokenizerJson& json, const std::string& content) {
  TokenizerJson& added = json["added_tokens"];
  const auto id = static_cast<Token>(json["model"]["vocab"].size() + added.size());
  added.push_back(added_token_json({.content = content, .id = id, .special = true}));
}

void add_chatml_tokens(TokenizerJson& json) {
  for (const char* content : {"<|endoftext|>", "<|im_start|>", "<|im_end|>"}) add_special_token(json, content);
}

std::string to_byte_level(std::string_view bytes) {
  std::string token_text;
  for (const char byte : bytes) token_text += byte_to_unicode(static_cast<unsigned char>(byte));
  return token_text;
}

/// Calls `visit(first, second)` for each non-blank line. Throws unless the line has two words and `visit` returns true.
template <typename Visit>
void for_each_pair(std::string_view text, const char* what, const Visit& visit) {
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(whole.size());
    text.remove_prefix(std::min<std::size_t>(text.size(), text.starts_with("\r\n") ? 2 : 1));
    const std::string_view line = whole.substr(0, whole.find_last_not_of(" \t") + 1);
    if (line.empty() || line.starts_with("#version")) continue;
    const std::size_t space = line.find(' ');
    if (space == std::string::npos || space != line.rfind(' ') || !is_utf8(line) ||
        !visit(line.substr(0, space), line.substr(space + 1))) {
      throw TokenizerError(fmt::format("Line {} is not {}.", number, what));
    }
  }
}

/// Returns the tokens' bytes in rank order.
std::vector<std::string> read_ranks(std::string_view text) {
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for_each_pair(text, "a token in base64 and its rank", [&](std::string_view token, std::string_view digits) {
    std::size_t rank = 0;
    const auto [end, status] = std::from_chars(digits.begin(), digits.end(), rank);
    ranked.emplace_back(rank, from_base64(token).value_or(""));
    const std::size_t size = ranked.back().second.size();
    return status == std::errc() && end == digits.end() && size > 0 && size <= kMaxTokenBytes;
  });
  std::ranges::sort(ranked);
  std::vector<std::string> tokens;
  for (auto& [rank, bytes] : ranked) {
    if (rank != tokens.size()) {
      throw TokenizerError(fmt::format("Exactly one token must have the rank {}.", std::min(rank, tokens.size())));
    }
    tokens.push_back(std::move(bytes));
  }
  return tokens;
}

/// tiktoken merges any two adjacent tokens whose concatenation is a token, lowest rank first.
TokenizerJson merges_of(const std::vector<std::string>& tokens) {
  std::unordered_map<std::string_view, std::size_t> ranks;
  for (const std::string& token : tokens) {
    if (!ranks.emplace(token, ranks.size()).second) {
      throw TokenizerError(fmt::format("The token '{}' has two ranks.", to_base64(token)));
    }
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (!ranks.contains(std::string(1, static_cast<char>(byte)))) {
      throw TokenizerError(fmt::format("The byte {} has no token. Download the file again.", byte));
    }
  }
  TokenizerJson merges = TokenizerJson::array();
  for (const std::string_view token : tokens) {
    for (std::size_t split_at = token.size() - 1; split_at > 0; --split_at) {
      if (ranks.contains(token.substr(0, split_at)) && ranks.contains(token.substr(split_at))) {
        merges.push_back(to_byte_level(token.substr(0, split_at)) + " " + to_byte_level(token.substr(split_at)));
      }
    }
  }
  return merges;
}

}  // namespace

TokenizerJson byte_tokenizer_json() {
  TokenizerJson vocabulary;
  for (int byte = 0; byte < 256; ++byte) vocabulary[byte_to_unicode(byte)] = byte;
  TokenizerJson json = with_model(std::move(vocabulary), TokenizerJson::array());
  add_chatml_tokens(json);
  return json;
}

TokenizerJson convert_tiktoken(std::string_view ranks) {
  const std::vector<std::string> tokens = read_ranks(ranks);
  TokenizerJson vocabulary;
  for (std::size_t id = 0; id < tokens.size(); ++id) vocabulary[to_byte_level(tokens[id])] = id;
  TokenizerJson json = with_model(std::move(vocabulary), merges_of(tokens));
  // tiktoken emits a word that is in the vocabulary without applying merges.
  json["model"]["ignore_merges"] = true;
  set_pre_tokenizer(json, WordSplitter::kQwen, false);
  add_chatml_tokens(json);
  for (int i = 0; i < kQwenExtraTokens; ++i) add_special_token(json, fmt::format("<|extra_{}|>", i));
  return json;
}

TokenizerJson convert_vocab_and_merges(TokenizerJson vocabulary, std::string_view merges, WordSplitter rule,
                                       bool add_prefix_space) {
  TokenizerJson pairs = TokenizerJson::array();
  for_each_pair(merges, "two tokens with a space between them", [&](std::string_view left, std::string_view right) {
    pairs.push_back(fmt::format("{} {}", left, right));
    return true;
  });
  if (merges.empty()) throw TokenizerError("This file is empty. Download it again.");
  TokenizerJson json = with_model(std::move(vocabulary), std::move(pairs));
  set_pre_tokenizer(json, rule, add_prefix_space);
  return json;
}

}  // namespace trainyard::text
