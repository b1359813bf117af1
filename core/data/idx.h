#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "image/image_format.h"

// MNIST's file format, plain or gzipped. Faults are FileErrors.

namespace trainyard {

/// Whether the file begins as an IDX or a gzip file does.
bool looks_like_idx(const std::filesystem::path& path);

/// Every image, stretched to `side`.
Pixels read_idx_images(const std::filesystem::path& path, std::int64_t side);

/// What the labels file of `images` is called, less any .gz: "images" becomes "labels", and "idx3" "idx1". Empty if the
/// name does not say "images".
std::optional<std::filesystem::path> idx_labels_name(const std::filesystem::path& images);

/// The labels beside `images`, which holds `count` images. Empty if there is no such file.
std::optional<std::vector<std::uint8_t>> read_idx_labels(const std::filesystem::path& images, std::int64_t count);

}  // namespace trainyard
