#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/choices.h"

// A field whose name tells its meaning is used or refused, and never passed over. `used` are the fields that the row's
// example was read from. The checks throw InputError, with the data.columns that is likely meant.

namespace trainyard {

/// All the names that this file looks for.
std::vector<std::string> known_field_names();

/// Refuses images, audio, video and preference data.
void refuse_other_kinds(const Json& row, const std::set<std::string>& used);

/// For a row that was read as a document by its field `text`.
void require_only_text(const Json& row, Task task);

/// For a row that was read as a chat: from the fields `prompt` and `response`, or with no response from the list of
/// messages in `prompt`. `is_mapped`: data.columns named them.
void require_all_in_chat(const Json& row, const std::set<std::string>& used, const Json& messages,
                         const std::string& prompt, const std::string& response, bool is_mapped);

/// Whether the chat holds the text of `value`, or each text of a list.
bool is_in_chat(const Json& value, const Json& messages);

/// Whether the row says that it is not to be trained on, as by a weight of 0.
bool is_masked_row(const Json& row, const std::set<std::string>& used);

/// Whether the row belongs to a validation or test split. Nothing if it names no split.
std::optional<bool> is_held_out_row(const Json& row);

}  // namespace trainyard
