#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/tokenizer_json.h"

// Matches a tokenizer.json to one of llama.cpp's built-in tokenizer pipelines. A GGUF file can only name one of those.

namespace trainyard::gguf {

/// Where a sentencepiece-style tokenizer prepends a space.
enum class SpacePrefix : std::uint8_t { kNever, kAtStart, kAfterEachAddedToken };

struct Pipeline {
  bool is_byte_level = true;  ///< Otherwise sentencepiece-style, with space marks and byte fallback.

  std::string splitter = "default";  ///< llama.cpp's name for the pre-tokenizer.
  bool ignores_merges = false;       ///< A word that is in the vocabulary becomes one token.

  SpacePrefix space_prefix = SpacePrefix::kNever;
  std::optional<text::Pattern> user_defined;  ///< Matches the pieces that sentencepiece never merges with others.
};

/// Returns the pipeline that is equivalent to a tokenizer.json. Throws InputError if llama.cpp has none.
Pipeline match_pipeline(const text::TokenizerJson& description, std::vector<std::string>& notices);

[[noreturn]] void refuse_tokenizer(const std::string& what);

}  // namespace trainyard::gguf
