#pragma once

#include <cstdint>
#include <string_view>

#include "image/image_format.h"

// Reads and applies the orientation that cameras record in a photo's metadata.

namespace trainyard {

/// Returns the EXIF orientation (1 to 8) of a JPEG or PNG, from its EXIF or else its XMP. Returns 1, upright, if there
/// is none.
int stored_orientation(std::string_view file);

/// Rotates and flips `grey` upright, and returns its new width.
std::int64_t apply_orientation(Pixels& grey, std::int64_t width, int orientation);

}  // namespace trainyard
