#include "data/class_folders.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"
#include "data/idx.h"
#include "data/paths.h"
#include "data/pictures.h"

namespace trainyard {
namespace {

/// A data set's top folder would otherwise pass for the classes "test" and "train".
void refuse_split_folder(const fs::path& folder) {
  if (folder.filename() != "train" && folder.filename() != "training") return;
  const std::vector<fs::path> entries = entries_of(folder);
  if (std::ranges::none_of(entries, names_picture) && std::ranges::count_if(entries, is_folder) > 1) {
    throw FileError(folder.parent_path(),
                    fmt::format("This holds splits, not classes. Name one of them, such as {}.", folder.string()));
  }
}

void add_class(ClassFolders& found, const fs::path& folder) {
  const std::string name = folder.filename();
  if (find_invalid_utf8(name)) throw FileError(folder, "A class's name must be UTF-8. Rename this folder.");
  refuse_split_folder(folder);
  const std::vector<fs::path> files = files_below(folder);
  if (std::ranges::none_of(files, names_picture)) {
    found.ignored.push_back(folder);
    return;
  }
  for (const fs::path& file : files) {
    if (names_picture(file)) {
      found.pictures.push_back({file, name});
    } else {
      found.ignored.push_back(file);
    }
  }
}

}  // namespace

ClassFolders list_class_folders(const fs::path& root) {
  constexpr const char* kLayout = "Expected a folder for each class with its pictures inside, as in cat/1.png.";
  const std::vector<fs::path> entries = entries_of(root);
  ClassFolders found;
  for (const fs::path& entry : entries) {
    if (is_folder(entry)) {
      add_class(found, entry);
    } else if (names_picture(entry)) {
      throw FileError(entry, fmt::format("This picture has no class. {}", kLayout));
    }
  }
  if (!found.pictures.empty()) return found;

  for (const fs::path& entry : entries) {
    if (!is_folder(entry) && idx_labels_name(entry) && looks_like_idx(entry)) {
      throw FileError(root, fmt::format("This folder holds IDX files. Name one images file, such as {}.",
                                        entry.filename().string()));
    }
  }
  throw FileError(root, fmt::format("There are no pictures here. {}", kLayout));
}

}  // namespace trainyard
