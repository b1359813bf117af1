#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/token.h"

// Reading a row's fields. Each function throws an InputError that names the field, which is `where`.

namespace trainyard {

/// Null where `object` has no such field, or is no object.
const Json& field(const Json& object, const std::string& name);

/// Null counts as absent, since tables written as JSON give every row every column.
bool has_field(const Json& object, const std::string& name);

[[noreturn]] void refuse_field(const std::string& where, const Json& value, std::string_view wanted);

/// Whether it is a string that begins like a JSON list or object.
bool spells_json(const Json& value);

/// The value, or the one that it spells if it is a string of JSON: a table's cell can hold a list in no other way.
Json unquoted(const Json& value, const std::string& where);

/// A string, a number, a boolean, or a list of {"type": "text", "text": ...} parts.
std::string read_text(const Json& value, const std::string& where);

/// True or false, however a table spells it: as a boolean, as 1 or 0, or as either in a string. Otherwise nothing.
std::optional<bool> read_flag(const Json& value);

/// `input_ids`, with `labels` and masks where the row has them. Padding is removed.
LabelledTokens read_ready_tokens(const Json& row);

}  // namespace trainyard
