#pragma once

#include <string_view>
#include <vector>

#include "text/text_format.h"

namespace trainyard::text {

/// The pieces of a tokenizer.model by id; none if it is not a sentencepiece model.
std::vector<SentencePiece> read_pieces(std::string_view model);

}  // namespace trainyard::text
