#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer/description.h"
#include "text/tokenizer/pattern.h"

// llama.cpp reads no tokenizer.json. It has pipelines of its own, and a file can only name one.

namespace trainyard::gguf {

/// Where a tokenizer that marks spaces puts one more.
enum class SpacePrefix : std::uint8_t { kNever, kAtStart, kAfterEachAddedToken };

struct Pipeline {
  bool is_byte_level = true;  ///< Or else it marks spaces and falls back on bytes, as sentencepiece does.

  std::string splitter = "default";  ///< llama.cpp's name for the pre-tokenizer.
  bool ignores_merges = false;       ///< That splitter takes a word whole if the vocabulary has it.

  SpacePrefix space_prefix = SpacePrefix::kNever;
  std::optional<text::Pattern> user_defined;  ///< Matches the pieces that sentencepiece never merges with others.
};

/// The one that equals a tokenizer.json's. Throws InputError if llama.cpp has none.
Pipeline match_pipeline(const text::Description& description, std::vector<std::string>& notices);

[[noreturn]] void refuse_tokenizer(const std::string& what);

}  // namespace trainyard::gguf
