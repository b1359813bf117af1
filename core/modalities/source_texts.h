#pragma once

#include <string>
#include <vector>

#include "data/origins.h"
#include "recipe/choices.h"

namespace trainyard {

/// Returns the current text at each origin, for display: the start of a row, or a clip's transcript. It is empty for an
/// image, or if the row no longer exists. Throws InputError if a file cannot be read.
std::vector<std::string> read_row_texts(const Recipe& recipe, const std::vector<SampleOrigin>& origins);

}  // namespace trainyard
