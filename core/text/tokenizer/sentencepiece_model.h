#pragma once

#include <string_view>

#include "base/json.h"
#include "text/tokenizer/tokenizer_json.h"

namespace trainyard::text {

/// Converts a sentencepiece `model` to a tokenizer.json that gives the same ids. Applies "legacy", "add_prefix_space"
/// and renamed pieces from `config`, and adds missing special tokens and defaults to `config`. Throws TokenizerError.
TokenizerJson convert_sentencepiece(std::string_view model, Json& config);

}  // namespace trainyard::text
