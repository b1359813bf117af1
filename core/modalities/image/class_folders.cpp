#include "modalities/image/class_folders.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"
#include "data/io/paths.h"
#include "data/io/splits.h"
#include "modalities/image/idx.h"

namespace trainyard {
namespace {

/// Distinguishes a split from a class called "train" or "test_tube": a class holds images directly.
bool holds_only_folders(const fs::path& folder) {
  if (!is_folder(folder)) return false;
  const std::vector<fs::path> entries = entries_of(folder);
  return std::ranges::none_of(entries, has_image_extension) && std::ranges::any_of(entries, is_folder);
}

bool is_held_out_folder(const fs::path& entry) { return is_folder(entry) && is_only_held_out_name(entry.filename()); }

void add_class(ClassFolders& found, const fs::path& folder, SplitFilter& splits) {
  const std::string name = folder.filename();
  if (find_invalid_utf8(name)) throw FileError(folder, "A class's name must be UTF-8. Rename this folder.");
  const std::vector<fs::path> files = splits.select(files_below(folder), [&](const fs::path& file) {
    const fs::path folders = file.parent_path().lexically_relative(folder);
    const auto split = std::ranges::find_if(folders, is_only_held_out_name);
    return split == folders.end() ? fs::path() : *split;
  });
  if (std::ranges::none_of(files, has_image_extension)) {
    found.ignored.push_back(folder);
    return;
  }
  for (const fs::path& file : files) {
    if (has_image_extension(file)) {
      found.images.push_back({file, name});
    } else {
      found.ignored.push_back(file);
    }
  }
}

}  // namespace

bool has_image_extension(const fs::path& path) {
  constexpr std::array<std::string_view, 19> kExtensions = {".png",  ".jpg", ".jpeg", ".jfif", ".jpe",  ".bmp",  ".gif",
                                                            ".webp", ".tif", ".tiff", ".heic", ".heif", ".avif", ".jxl",
                                                            ".pgm",  ".ppm", ".pbm",  ".tga",  ".svg"};
  return std::ranges::find(kExtensions, extension(path)) != kExtensions.end();
}

std::vector<fs::path> split_folders(const fs::path& root, SplitFilter& splits) {
  std::vector<fs::path> folders = entries_of(root);
  const auto is_training = [](const fs::path& entry) {
    return is_training_split(entry.filename()) && holds_only_folders(entry);
  };
  const auto is_held_out = [](const fs::path& entry) {
    return is_folder(entry) && is_held_out_split(entry.filename());
  };
  const auto holds_classes = [&](const fs::path& entry) {
    return is_training(entry) && (std::ranges::count_if(entries_of(entry), is_folder) > 1 ||
                                  std::ranges::any_of(entries_of(root), is_held_out));
  };
  if (std::ranges::none_of(folders, holds_classes)) return {root};
  for (const fs::path& entry : folders) {
    if (is_folder(entry) && !is_training(entry) && !is_held_out(entry) &&
        std::ranges::any_of(files_below(entry), has_image_extension)) {
      throw FileError(
          root,
          fmt::format("This folder holds splits, but also {}, which is not a split. Name the folder of one split.",
                      entry.filename().string()));
    }
  }
  std::erase_if(folders, [&](const fs::path& entry) { return !is_training(entry) && !is_held_out(entry); });
  return splits.select(folders, [](const fs::path& folder) { return folder.filename(); });
}

ClassFolders list_class_folders(const fs::path& root, SplitFilter& splits) {
  constexpr const char* kLayout = "Expected a folder for each class with its images inside, as in cat/1.png.";
  const std::vector<fs::path> entries = entries_of(root);
  ClassFolders found;
  for (const fs::path& entry : entries) {
    if (is_held_out_folder(entry) && holds_only_folders(entry)) {
      splits.record_left_out(entry.string());
    } else if (is_held_out_folder(entry) && std::ranges::any_of(files_below(entry), has_image_extension)) {
      throw FileError(entry,
                      "This could be a class or a held-out split. Move a split out of the folder of classes, or give a "
                      "class another name.");
    } else if (is_folder(entry)) {
      add_class(found, entry, splits);
    } else if (has_image_extension(entry)) {
      throw FileError(entry, fmt::format("This image has no class. {}", kLayout));
    }
  }
  if (!found.images.empty()) return found;

  for (const fs::path& entry : entries) {
    if (!is_folder(entry) && idx_labels_name(entry) && looks_like_idx(entry)) {
      throw FileError(root, fmt::format("This folder holds IDX files. Name one images file, such as {}.",
                                        entry.filename().string()));
    }
  }
  throw FileError(root, fmt::format("There are no images here. {}", kLayout));
}

}  // namespace trainyard
