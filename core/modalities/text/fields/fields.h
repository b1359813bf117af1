#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/token.h"

// Reads typed values from a row's fields. Errors are InputErrors that name the field, `where`.

namespace trainyard {

/// Returns null if `object` has no such field or is not an object.
const Json& field(const Json& object, const std::string& name);

/// Null counts as absent, since tables written as JSON give every row every column.
bool has_field(const Json& object, const std::string& name);

[[noreturn]] void throw_bad_field(const std::string& where, const Json& value, std::string_view wanted);

/// Whether it is a string that begins like a JSON list or object.
bool is_json_string(const Json& value);

/// Returns the value, parsed if it is a string containing JSON. That is the only way for a CSV cell to hold a list.
Json parse_if_json(const Json& value, const std::string& where);

/// Reads a string, a number, a boolean, or a list of {"type": "text", "text": ...} parts.
std::string read_text(const Json& value, const std::string& where);

/// Reads a boolean written as true/false, 1/0 or yes/no, quoted or not. Returns nothing for any other value.
std::optional<bool> read_flag(const Json& value);

/// Reads a pre-tokenized row: `input_ids`, plus `labels` and masks if present. Padding is removed.
LabelledTokens read_pretokenized(const Json& row);

}  // namespace trainyard
