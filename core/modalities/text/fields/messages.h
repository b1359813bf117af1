#pragma once

#include <string>

#include "base/json.h"

// Converts the common chat formats (ShareGPT, ms-swift, LLaMA-Factory) to OpenAI's. Errors are InputErrors that name
// the field.

namespace trainyard {

/// Whether the value is a message or a list of messages, possibly as a JSON string, rather than plain text.
bool holds_messages(const Json& value);

/// Returns the messages as TextFormat takes them. The row's `tools` distinguish a real null argument from padding.
Json read_messages(const Json& value, const std::string& where, const Json& tools);

/// Returns the row's `tools` or `functions` as transformers takes them, or null.
Json read_tools(const Json& row);

/// Removes null members, which the datasets library adds for keys that only other rows have.
Json without_nulls(Json value);

}  // namespace trainyard
