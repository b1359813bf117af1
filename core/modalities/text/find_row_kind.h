#pragma once

#include <optional>
#include <string>

#include "recipe/choices.h"

namespace trainyard {

/// Returns the most common kind among the first rows of the first file of `key`, which is data.train or
/// data.validation, whatever the recipe's task. Nothing if no row is recognized. Throws InputError.
std::optional<RowKind> find_row_kind(const Recipe& recipe, const std::string& key);

}  // namespace trainyard
