#pragma once

#include <string>

#include "base/json.h"
#include "text/text_format.h"

// Reading a row's fields. Each function throws an InputError that names the field.

namespace trainyard {

/// Null counts as absent, since tables written as JSON give every row every column.
bool has_field(const Json& object, const std::string& name);

/// The value, or the one that it spells if it is a string of JSON: a table's cell can hold a list in no other way.
Json unquoted(const Json& value, const std::string& where);

/// A string, a number, or a list of {"type": "text", "text": ...} parts. `where` is the field's name for messages.
std::string read_text(const Json& value, const std::string& where);

/// A list of {role, content} or of ShareGPT's {from, value}, as the former. Tool calls and reasoning stay.
Json read_messages(const Json& value, const std::string& where);

/// The row's list of tools, as transformers takes it. Null if it has none.
Json read_tools(const Json& row);

/// `input_ids`, with `labels` and `attention_mask` where the row has them. Padding is removed.
LabelledTokens read_ready_tokens(const Json& row);

}  // namespace trainyard
