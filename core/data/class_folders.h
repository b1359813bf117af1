#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/media_splits.h"

namespace trainyard {

struct ImageFile {
  std::filesystem::path path;
  std::string class_name;
};

/// What a folder with one folder for each class holds, in order of name.
struct ClassFolders {
  std::vector<ImageFile> images;
  std::vector<std::filesystem::path> ignored;  ///< Other files in the classes' folders, and folders with no image.
};

/// The folders below `root` that hold the wanted split's classes, or `root` itself if it is not divided into splits.
/// Throws FileError.
std::vector<std::filesystem::path> split_folders(const std::filesystem::path& root, SplitChoice& splits);

/// Throws FileError if `root` has no images, or is not laid out so.
ClassFolders list_class_folders(const std::filesystem::path& root, SplitChoice& splits);

}  // namespace trainyard
