#pragma once

#include <cstdint>
#include <string_view>

#include "image/image_format.h"

// Cameras store an image as the sensor saw it, and note how to turn it.

namespace trainyard {

/// 1 to 8, as EXIF numbers them, from a JPEG's or PNG's EXIF or else its XMP. 1 is upright, and also stands for none.
int stored_orientation(std::string_view file);

/// Turns `grey` upright, and returns its new width.
std::int64_t turn_upright(Pixels& grey, std::int64_t width, int orientation);

}  // namespace trainyard
