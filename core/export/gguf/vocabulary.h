#pragma once

#include <string>
#include <vector>

#include "export/gguf/header.h"
#include "text/chat/text_format.h"

// Writes a tokenizer into a GGUF header.

namespace trainyard::gguf {

/// The tokenizer, and how the model is prompted.
struct TokenizerExport {
  TextFormat format;
  std::int64_t rows = 0;  ///< Of the embedding.
  /// Whether the model is prompted through its chat template. If llama.cpp cannot match the tokenizer on both chats and
  /// plain text, this decides which of them it matches.
  bool chats = false;
  std::vector<Token> stop_tokens;
  std::string model_name;  ///< For general.name, which llama.cpp's tokenizer also reads.
};

/// Sets the model's name and the tokenizer's fields, with one token per embedding row, and the chat template if it is
/// used. Returns the text of the token that llama.cpp will prepend to each prompt, if any. Throws InputError for a
/// tokenizer that llama.cpp cannot reproduce.
std::string describe_vocabulary(const TokenizerExport& use, Header& header, std::vector<std::string>& notices);

}  // namespace trainyard::gguf
