#pragma once

#include <string>

#include "base/json.h"

// From the many ways of writing a chat to OpenAI's. Each function throws an InputError that names the field.

namespace trainyard {

/// Whether it is a message or a list of them, perhaps spelled in JSON, and not a text.
bool holds_messages(const Json& value);

/// The messages as TextFormat takes them. `tools` are the row's, which tell a null argument from padding.
Json read_messages(const Json& value, const std::string& where, const Json& tools);

/// The row's `tools` or `functions`, as transformers takes them. Null if it has none.
Json read_tools(const Json& row);

/// Datasets pads an object with a null for each member that it has in other rows.
Json without_nulls(Json value);

}  // namespace trainyard
