#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "image/image_format.h"

namespace trainyard {

/// By its name. This includes formats that read_image() refuses, so that none is passed over in silence.
bool names_image(const std::filesystem::path& path);

/// A PNG, JPEG, BMP or GIF as grey and upright, over white where it is transparent, and stretched to `side`. Throws
/// FileError.
Pixels read_image(const std::filesystem::path& path, std::int64_t side);
/// The same from its bytes. Errors name `path`.
Pixels decode_image(const std::filesystem::path& path, std::string_view bytes, std::int64_t side);

/// One grey image, stretched to `side`.
Pixels resized(std::span<const std::uint8_t> grey, std::int64_t width, std::int64_t side);

/// Decoding a larger image could exhaust the memory.
constexpr std::int64_t kMostPixels = std::int64_t{1} << 27;

}  // namespace trainyard
