#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/choices.h"

// Checks that a field with a well-known name is either used or rejected, never silently ignored. `used` holds the
// fields that the example was read from. The checks throw InputError and suggest a value for data.columns.

namespace trainyard {

/// All the names that this file looks for.
std::vector<std::string> known_field_names();

/// Rejects rows with images, audio or video.
void reject_media_fields(const Json& row, const std::set<std::string>& used);

/// Rejects rows with media or preference data.
void reject_unsupported_fields(const Json& row, const std::set<std::string>& used);

/// Checks a row that was read as a document from its `text` field.
void require_only_text(const Json& row, Task task);

/// Checks a row that was read as a chat: from the fields `prompt` and `response` or, if `response` is empty, from the
/// message list in `prompt`. `is_mapped` is true if data.columns named the fields.
void require_all_in_chat(const Json& row, const std::set<std::string>& used, const Json& messages,
                         const std::string& prompt, const std::string& response, bool is_mapped);

/// The checks of require_all_in_chat() that do not concern the reply. `questions` is the chat without `response`.
void require_all_in_prompt(const Json& row, const std::set<std::string>& used, const Json& questions,
                           const std::string& prompt, const std::string& response, bool is_mapped);

/// Whether the chat holds the text of `value`, or each text of a list.
bool is_in_chat(const Json& value, const Json& messages);

/// Whether the row says that it is not to be trained on, as by a weight of 0.
bool is_masked_row(const Json& row, const std::set<std::string>& used);

/// Whether the row belongs to a validation or test split. Nothing if it names no split.
std::optional<bool> is_held_out_row(const Json& row);

}  // namespace trainyard
