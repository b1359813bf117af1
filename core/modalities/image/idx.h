#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "image/image_format.h"

// Reads MNIST's IDX format, plain or gzipped. Errors are FileErrors.

namespace trainyard {

/// Whether the file starts with the magic number of IDX or gzip.
bool looks_like_idx(const std::filesystem::path& path);

/// Reads every image, resized to `side` x `side`.
Pixels read_idx_images(const std::filesystem::path& path, std::int64_t side);

/// Returns the labels file's path, without .gz: "images" becomes "labels", and "idx3" becomes "idx1". Returns nothing
/// if the name does not contain "images".
std::optional<std::filesystem::path> idx_labels_name(const std::filesystem::path& images);

/// Reads the labels for `images`, which holds `count` images. Returns nothing if there is no labels file.
std::optional<std::vector<std::uint8_t>> read_idx_labels(const std::filesystem::path& images, std::int64_t count);

}  // namespace trainyard
