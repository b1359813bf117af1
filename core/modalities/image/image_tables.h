#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/io/splits.h"

// Reads images and labels from metadata files and from Parquet or Arrow tables.

namespace trainyard {

/// An image that has not been decoded yet.
struct LabelledImage {
  std::filesystem::path file;  ///< Empty if the image is embedded in `bytes`.
  std::string bytes;
  std::string class_name;
  std::filesystem::path table;  ///< The table that lists or embeds the image, if any.
  std::int64_t line = 0;
  std::string error;  ///< Empty unless the row is unusable.
};

/// Returns a folder's metadata files or, if it has no image files, its Parquet and Arrow files. Returns nothing for a
/// folder of class folders. Throws InputError.
std::vector<std::filesystem::path> image_tables_below(const std::filesystem::path& folder, SplitFilter& splits);

/// Passes the rows that `rows` selects to `sink`, and records the others in `splits`. Returns the class names of a
/// ClassLabel column, in order. Throws FileError.
std::vector<std::string> read_image_table(const std::filesystem::path& table, const std::string& encoding,
                                          const SplitFilter& rows, SplitFilter& splits,
                                          const std::function<void(LabelledImage)>& sink);

}  // namespace trainyard
