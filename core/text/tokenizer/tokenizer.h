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

/// A tokenizer.json at work. Its truncation and padding are not applied, as transformers applies neither unasked.
/// Its const members are safe to call from several threads.
class Tokenizer {
 public:
  /// Throws DescriptionError, or nlohmann's exceptions where the description has the wrong shape.
  explicit Tokenizer(const Description& description);

  /// Adds the tokens of a "post_processor" to prefix() and suffix().
  void wrap_as(const Description& post_processor);

  /// One more than the largest id.
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const;
  /// Throws std::out_of_range unless `content` is an added token.
  [[nodiscard]] Token id_of(const std::string& content) const { return added_.at(content).id; }
  /// As "added_tokens", in the order of the ids.
  [[nodiscard]] Description describe_added_tokens() const;
  /// The first added token in `text`, without the white space around it.
  [[nodiscard]] std::optional<Span> find_added_token(std::string_view text) const;

  /// The special tokens that the post-processor puts before and after a text.
  [[nodiscard]] const std::vector<Token>& prefix() const { return prefix_; }
  [[nodiscard]] const std::vector<Token>& suffix() const { return suffix_; }

  /// Appends the tokens of `text`, with a label on each that holds a byte of a supervised span. No token reaches from
  /// before such a span into it, so a prompt has the tokens that it has alone. Throws InputError where the text is not
  /// UTF-8. `has_guards`: see guards.h.
  void encode(std::string_view text, std::span<const Span> supervised, LabelledTokens& tokens,
              bool has_guards = false) const;
  /// Skips ids that have no token, such as a model's spare rows.
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

 private:
  /// What one call of encode() needs to itself.
  struct Workspace {
    WordCache cache;
    PieceBuffer normalized;
    PieceBuffer unguarded;
    bool has_guards = false;
    Words words;
    PieceBuffer spelled;
  };

  void read_added_tokens(const Description& list);
  void read_post_processor(const std::string& type, const Description& processor);
  [[nodiscard]] std::unique_ptr<Workspace> take_workspace() const;
  void encode_normalized(const Piece& piece, Workspace& space, LabelledTokens& tokens) const;
  void encode_words(Piece piece, Workspace& space, LabelledTokens& tokens) const;
  void encode_word(const Piece& word, Workspace& space, LabelledTokens& tokens) const;

  std::unique_ptr<const Model> model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  Decoder decoder_;
  std::int64_t size_;
  std::map<std::string, AddedToken, std::less<>> added_;
  std::map<Token, std::string> added_spellings_;
  AddedTokenFinder raw_finder_;
  AddedTokenFinder normalized_finder_;
  std::vector<Token> prefix_;
  std::vector<Token> suffix_;
  /// Kept here and not by thread, so that a new thread finds a warm cache.
  mutable std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
  mutable std::mutex workspaces_mutex_;
};

}  // namespace trainyard::text
