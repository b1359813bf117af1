#pragma once

#include <string_view>

#include "base/json.h"
#include "text/tokenizer/description.h"

namespace trainyard::text {

/// The tokenizer.json that encodes as the sentencepiece library does with `model`. Follows "legacy",
/// "add_prefix_space" and renamed pieces in `config`, and gives it the special tokens and the defaults that it lacks.
/// Throws DescriptionError.
Description describe_sentencepiece(std::string_view model, Json& config);

}  // namespace trainyard::text
