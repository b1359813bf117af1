#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/media_splits.h"

namespace trainyard {

/// An image that is yet to be decoded.
struct LabelledImage {
  std::filesystem::path file;  ///< Empty if there are bytes.
  std::string bytes;
  std::string class_name;
  std::filesystem::path table;  ///< That names or holds it, if any does.
  std::int64_t line = 0;
  std::string fault;  ///< Why its row cannot be used, if it cannot.
};

/// The tables that describe a folder's images: its metadata files, or else, where it has no image files, its Parquet
/// and Arrow files. Empty for a folder of classes. Throws InputError.
std::vector<std::filesystem::path> image_tables_below(const std::filesystem::path& folder, SplitChoice& splits);

/// Gives the rows that `rows` takes, and tells `splits` of the others. Returns the classes of a ClassLabel column, by
/// their numbers. Throws FileError.
std::vector<std::string> read_image_table(const std::filesystem::path& table, const std::string& encoding,
                                          const SplitChoice& rows, SplitChoice& splits,
                                          const std::function<void(LabelledImage)>& sink);

}  // namespace trainyard
