#pragma once

#include <string>

#include "base/json.h"
#include "text/text_format.h"

// Reading a row's fields. Each function throws an InputError that names the field.

namespace trainyard {

/// Null counts as absent, since tables written as JSON give every row every column.
bool has_field(const Json& object, const std::string& name);

/// A string, a number, or a list of {"type": "text", "text": ...} parts. `where` is the field's name for messages.
std::string read_text(const Json& value, const std::string& where);

/// A list of {role, content} or of ShareGPT's {from, value}, as the former.
Json read_messages(const Json& value, const std::string& where);

/// `input_ids`, with `labels` and `attention_mask` where the row has them. Padding is removed.
LabelledTokens read_ready_tokens(const Json& row);

}  // namespace trainyard
