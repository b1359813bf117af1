#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/piece.h"

// Escapes special tokens that occur literally in a message, such as "<|im_end|>", so that they stay plain text. An
// escape sequence after the first character keeps the chat template and the tokenizer from matching the token. Escape
// sequences consist of Unicode noncharacters and are removed before the text is split into tokens.

namespace trainyard::text {

/// Hides each of `delimiters` from the chat template and the tokenizer, and each of `tags` from the template only.
std::string escape_tokens(std::string_view text, const std::vector<std::string>& delimiters,
                          const std::vector<std::string>& tags = {});

/// Removes the escapes of `tags` from a rendered chat.
std::string unescape_tags(std::string rendering);

/// Removes the remaining escapes. The result is a view of `piece` or `buffer`.
Piece unescape_tokens(const Piece& piece, PieceBuffer& buffer);

/// Returns the position of the last unescaped `delimiter` in `text`, or npos.
std::size_t find_last_unescaped(std::string_view text, std::string_view delimiter);

}  // namespace trainyard::text
