#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/piece.h"

// A message may hold text that a template or a tokenizer would act on, such as "<|im_end|>". A guard after its first
// character keeps either from recognising it. Guards are made of Unicode's noncharacters, and never reach a token.

namespace trainyard::text {

/// `text` with each of `delimiters` hidden from the template and the tokenizer, and each of `tags` from the template.
std::string guarded(std::string_view text, const std::vector<std::string>& delimiters,
                    const std::vector<std::string>& tags = {});

/// A rendering, with the guards that were for the template removed.
std::string without_tag_guards(std::string rendering);

/// Removes every guard. The result views `piece` or `buffer`.
Piece unguarded(const Piece& piece, PieceBuffer& buffer);

/// Where `delimiter` last stands in `text` with no guard, or npos.
std::size_t find_last_unguarded(std::string_view text, std::string_view delimiter);

}  // namespace trainyard::text
