#pragma once

#include <string>
#include <vector>

#include "data/origins.h"
#include "recipe/choices.h"

namespace trainyard {

/// What the files hold now at each of these places, for a person to read: the start of a row, or a clip's transcript.
/// Empty for an image, and where the file no longer has such a row. Throws InputError if a file cannot be read.
std::vector<std::string> read_row_texts(const Recipe& recipe, const std::vector<SampleOrigin>& origins);

}  // namespace trainyard
