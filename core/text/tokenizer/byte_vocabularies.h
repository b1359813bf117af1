#pragma once

#include <cstdint>
#include <string_view>

#include "text/tokenizer/description.h"

namespace trainyard::text {

// Each gives the tokenizer.json of a byte-level tokenizer that is stored in another way, and throws DescriptionError.

/// Ids 0 to 255 are the bytes; then come <|endoftext|>, <|im_start|> and <|im_end|>.
Description describe_byte_tokenizer();

/// First-generation Qwen, from its qwen.tiktoken.
Description describe_qwen_ranks(std::string_view ranks);

/// vocab.json and merges.txt do not say how a text is cut into words.
enum class WordRule : std::uint8_t { kGpt2, kQwen };
Description describe_merges(Description vocabulary, std::string_view merges, WordRule rule, bool add_prefix_space);

}  // namespace trainyard::text
