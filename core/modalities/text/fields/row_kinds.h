#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/choices.h"

// Tells preference data from other rows, and names the task that fits a row. `used` holds the fields that already serve
// another purpose.

namespace trainyard {

/// "a chosen and a rejected reply", or the like.
std::string describe_kind(RowKind kind);
/// "task kto", or the like: the tasks for rows of this kind.
std::string describe_tasks(RowKind kind);
/// A sentence for rows that lack the reply that the task needs.
std::string advise_for_prompts();

/// The names that only preference data has.
std::vector<std::string> preference_field_names();

/// Each returns the row's field for that purpose, or null. An empty field counts.
const char* find_chosen_field(const Json& row, const std::set<std::string>& used);
const char* find_rejected_field(const Json& row, const std::set<std::string>& used);
const char* find_label_field(const Json& row, const std::set<std::string>& used);

/// Reads a flag, good/bad, up/down or the like. Returns nothing for any other value.
std::optional<bool> read_rating(const Json& value);

/// Throws InputError if the row is a pair or has a rated reply, unless data.columns has picked among its replies.
void reject_preference_fields(const Json& row, const std::set<std::string>& used);

}  // namespace trainyard
