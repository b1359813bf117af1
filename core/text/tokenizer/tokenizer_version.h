#pragma once

#include "text/tokenizer/tokenizer_json.h"

// Converts version 2.0 of the tokenizer.json format to version 1.0.

namespace trainyard::text {

/// Returns true for version 2.0, which tokenizers 1.0 writes, and false for 1.0. Throws TokenizerError for any other.
bool is_version_2(const TokenizerJson& json);

/// Returns the same tokenizer in version 1.0, which every release of the library reads. Throws TokenizerError for a
/// feature that version 1.0 cannot express.
TokenizerJson as_version_1(TokenizerJson json);

}  // namespace trainyard::text
