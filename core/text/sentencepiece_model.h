#pragma once

#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/description.h"
#include "text/text_format.h"

namespace trainyard::text {

/// The pieces of a tokenizer.model by id; none if it is not a sentencepiece model.
std::vector<SentencePiece> read_pieces(std::string_view model);

/// The tokenizer.json that encodes as the sentencepiece library does with `model`. Follows "legacy",
/// "add_prefix_space" and renamed pieces in `config`, and gives it the special tokens and the defaults that it lacks.
/// Throws DescriptionError.
Description describe_sentencepiece(std::string_view model, Json& config);

}  // namespace trainyard::text
