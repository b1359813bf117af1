#pragma once

#include <cstdint>
#include <string_view>

#include "text/tokenizer/tokenizer_json.h"

namespace trainyard::text {

// Converts byte-level BPE tokenizers in other formats to tokenizer.json. Each function throws TokenizerError.

/// Ids 0 to 255 are the bytes; then come <|endoftext|>, <|im_start|> and <|im_end|>.
TokenizerJson byte_tokenizer_json();

/// Converts first-generation Qwen's qwen.tiktoken.
TokenizerJson convert_tiktoken(std::string_view ranks);

/// The pre-tokenizer to use, which vocab.json and merges.txt do not specify.
enum class WordSplitter : std::uint8_t { kGpt2, kQwen, kQwen35 };
TokenizerJson convert_vocab_and_merges(TokenizerJson vocabulary, std::string_view merges, WordSplitter rule,
                                       bool add_prefix_space);

}  // namespace trainyard::text
