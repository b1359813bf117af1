#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/word_cache.h"

namespace trainyard::text {

/// Runs the pipeline of a tokenizer.json: added tokens, normalizer, pre-tokenizer, model, post-processor and decoder.
/// As in transformers by default, its truncation and padding are not applied. Const members are thread-safe.
class Tokenizer {
 public:
  /// Throws TokenizerError, or nlohmann's exceptions if the JSON has the wrong structure.
  explicit Tokenizer(const TokenizerJson& json);

  /// Adds the tokens of a "post_processor" to prefix() and suffix().
  void add_post_processor(const TokenizerJson& post_processor);

  /// One more than the largest id.
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::optional<Token> find(std::string_view token_text) const;
  /// Throws std::out_of_range unless `content` is an added token.
  [[nodiscard]] Token id_of(const std::string& content) const { return added_.at(content).id; }
  /// Returns the "added_tokens" list, sorted by id.
  [[nodiscard]] TokenizerJson added_tokens_json() const;
  /// The first added token in `text`, without the white space around it.
  [[nodiscard]] std::optional<Span> find_added_token(std::string_view text) const;

  /// The special tokens that the post-processor puts before and after a text.
  [[nodiscard]] const std::vector<Token>& prefix() const { return prefix_; }
  [[nodiscard]] const std::vector<Token>& suffix() const { return suffix_; }

  /// Appends the tokens of `text`, labelling each token that overlaps a supervised span. No token crosses the start of
  /// such a span, so a prompt has the same tokens with or without its reply. Throws InputError if the text is not
  /// UTF-8. For `is_escaped`, see text/token_escaping.h.
  void encode(std::string_view text, std::span<const Span> supervised, LabelledTokens& tokens,
              bool is_escaped = false) const;
  /// Skips ids that have no token, such as the padding rows of an embedding.
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

 private:
  /// Scratch state that one call of encode() uses exclusively.
  struct Workspace {
    WordCache cache;
    PieceBuffer normalized;
    PieceBuffer unescaped;
    bool is_escaped = false;
    Words words;
    PieceBuffer byte_level_text;
  };

  void read_added_tokens(const TokenizerJson& list);
  void read_post_processor(const std::string& type, const TokenizerJson& processor);
  [[nodiscard]] std::unique_ptr<Workspace> take_workspace() const;
  void encode_normalized(const Piece& piece, Workspace& workspace, LabelledTokens& tokens) const;
  void encode_words(Piece piece, Workspace& workspace, LabelledTokens& tokens) const;
  void encode_word(const Piece& word, Workspace& workspace, LabelledTokens& tokens) const;

  std::unique_ptr<const Model> model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  Decoder decoder_;
  std::int64_t size_;
  std::map<std::string, AddedToken, std::less<>> added_;
  std::map<Token, std::string> added_by_id_;
  AddedTokenFinder raw_finder_;
  AddedTokenFinder normalized_finder_;
  std::vector<Token> prefix_;
  std::vector<Token> suffix_;
  /// Pooled instead of thread-local, so that a new thread starts with a warm cache.
  mutable std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
  mutable std::mutex workspaces_mutex_;
};

}  // namespace trainyard::text
