#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/io/splits.h"

// Reads the ImageFolder layout: one sub-folder of images per class.

namespace trainyard {

/// Whether the extension is an image's. Includes formats that read_image() rejects, so that none is skipped silently.
bool has_image_extension(const std::filesystem::path& path);

struct ImageFile {
  std::filesystem::path path;
  std::string class_name;
};

/// The contents of a folder with one sub-folder per class, sorted by name.
struct ClassFolders {
  std::vector<ImageFile> images;
  std::vector<std::filesystem::path> ignored;  ///< Non-image files, and folders without images.
};

/// Returns the sub-folders of `root` for the wanted split, or `root` itself if it is not divided into splits. Throws
/// FileError.
std::vector<std::filesystem::path> split_folders(const std::filesystem::path& root, SplitFilter& splits);

/// Throws FileError if `root` has no images or has another layout.
ClassFolders list_class_folders(const std::filesystem::path& root, SplitFilter& splits);

}  // namespace trainyard
