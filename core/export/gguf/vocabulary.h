#pragma once

#include <string>
#include <vector>

#include "export/gguf/header.h"
#include "text/chat/text_format.h"

namespace trainyard::gguf {

struct TextUse {
  TextFormat format;
  std::int64_t rows = 0;  ///< Of the embedding.
  /// Whether the model is prompted through its template. Where llama.cpp cannot encode both chats and plain text as the
  /// tokenizer does, this decides which it gets right.
  bool chats = false;
  std::vector<Token> stop_tokens;
};

/// Sets the tokenizer's fields, with a token for each row, and the chat template if it is used. Returns the text of the
/// token that llama.cpp will put before each prompt, if any. Throws InputError for a tokenizer that it cannot follow.
std::string describe_vocabulary(const TextUse& use, Header& header, std::vector<std::string>& notices);

}  // namespace trainyard::gguf
