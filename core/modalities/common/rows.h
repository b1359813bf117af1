#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/token.h"

// A dataset's rows as the user knows them, for evaluation, the audit and data.exclude. For pretraining, a "row" here is
// a window.

namespace trainyard {

/// Hashes that tell equal rows. They are taken before truncation.
struct RowKeys {
  std::uint64_t input = 0;  ///< All before the last reply: a prompt, a document's ids, an image's pixels, a clip.
  std::uint64_t whole = 0;  ///< The same with the reply or label.
  bool is_truncated = false;
  /// For preferences: the prompt with the replies, whichever way they are rated. Many rows may have one prompt, so only
  /// rows that agree in this can conflict.
  std::optional<std::uint64_t> rated;
};

struct RowContent {
  /// For reading. A lone user message as it is, and several turns as "role: text" lines, without a constant system
  /// prompt. A document's or window's text, a clip's key, or an image's name.
  std::string prompt;
  /// The last reply as the file has it after data.columns, a pair's chosen reply, a transcript, or a class name. Empty
  /// for a document, and for a prompt that has no reference answer.
  std::string reference;
  std::string media;                    ///< The row's own image or audio file, if it has one.
  std::vector<Token> prompt_ids;        ///< What the model is given to generate the last reply. Empty for a document.
  Json fields;                          ///< As a line of the data.exclude file, it leaves out this row.
  std::optional<std::string> rejected;  ///< A pair's rejected reply.
  std::optional<bool> label;            ///< For a rated reply: whether `reference` is a good one.
};

/// How much of a RowContent is wanted. Each value includes the earlier ones, and takes longer.
enum class RowDetail : std::uint8_t { kFields, kTexts, kPromptIds };

/// Receives a row with the index of its first sample.
using RowVisitor = std::function<void(std::int64_t sample, RowContent)>;

/// The last run of supervised tokens, which is the last reply. A document has none, so both ends are its length.
struct ReplySpan {
  std::size_t begin = 0;
  std::size_t end = 0;
};
ReplySpan find_last_reply(std::span<const Token> labels);

/// The keys of a row, from the sample that holds its last reply.
RowKeys token_keys(const LabelledTokens& tokens);

std::uint64_t hash_bytes(std::span<const std::byte> bytes);
/// 16 hexadecimal digits, since JSON's numbers do not hold 64 bits everywhere.
std::string hash_digits(std::uint64_t hash);

}  // namespace trainyard
