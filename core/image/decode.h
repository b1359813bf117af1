#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "image/image_format.h"

// Decodes and resizes images with stb.

namespace trainyard {

/// Reads a PNG, JPEG, BMP or GIF as grayscale, applies its EXIF orientation, composites it over white and resizes it to
/// `side` x `side`. Throws FileError.
Pixels read_image(const std::filesystem::path& path, std::int64_t side);
/// Like read_image, from bytes in memory. Errors name `path`.
Pixels decode_image(const std::filesystem::path& path, std::string_view bytes, std::int64_t side);

/// Resizes one grayscale image to `side` x `side`.
Pixels resized(std::span<const std::uint8_t> grey, std::int64_t width, std::int64_t side);

/// Decoding a larger image could exhaust the memory.
constexpr std::int64_t kMaxPixels = std::int64_t{1} << 27;

}  // namespace trainyard
