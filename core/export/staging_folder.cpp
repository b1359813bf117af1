#include "export/staging_folder.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "base/disk.h"
#include "base/error.h"

namespace trainyard {
namespace {

dev_t disk_of(const fs::path& path) {
  struct stat facts{};
  return ::stat(path.c_str(), &facts) == 0 ? facts.st_dev : 0;
}

File take_lock(const fs::path& home, const fs::path& target) {
  if (std::error_code error; !fs::create_directories(home, error) && error) {
    throw FileError(target, fmt::format("Cannot write here: {}.", error.message()));
  }
  File lock = File::append(home / "lock");
  // A file system without locks fails in other ways, and is no reason to refuse.
  if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FileError(target, "Another export is writing this.");
  }
  return lock;
}

fs::path place_for_companion(const fs::path& draft, const fs::path& target) {
  const std::string name = draft.filename();
  fs::path place = target.parent_path() / name;
  for (int number = 1; fs::exists(fs::symlink_status(place)); ++number) {
    if (fs::is_regular_file(place) && read_file(place) == read_file(draft)) break;
    place.replace_filename(
        fmt::format("{}{}.{}", target.stem().string(), number == 1 ? "" : fmt::format("-{}", number), name));
  }
  return place;
}

}  // namespace

void require_free_file(const fs::path& target) {
  if (fs::exists(fs::symlink_status(target))) throw FileError(target, "This exists already. Name a new file.");
}

void require_free_folder(const fs::path& target) {
  if (!fs::exists(fs::symlink_status(target))) return;
  if (!fs::is_directory(target) || !fs::is_empty(target)) {
    throw FileError(target, "This exists already. Name a new or an empty folder.");
  }
  if (disk_of(target) != disk_of(target.parent_path())) {
    throw FileError(target, "This is a mount point, which cannot be filled in one step. Name a new folder inside it.");
  }
}

ExportDraft::ExportDraft(const fs::path& target, std::int64_t bytes)
    : target_(target),
      home_(target.parent_path() / fmt::format(".{}.partial", target.filename().string())),
      folder_(home_ / "files"),
      lock_(take_lock(home_, target)) {
  fs::remove_all(folder_);
  if (const auto lack = lack_of_room(home_, "The export", bytes)) {
    fs::remove_all(home_);
    throw FileError(target, *lack);
  }
  fs::create_directory(folder_);
}

ExportDraft::~ExportDraft() {
  std::error_code ignored;
  fs::remove_all(home_, ignored);
}

std::vector<fs::path> ExportDraft::publish_folder() {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
    if (entry.is_regular_file()) files.push_back(target_ / entry.path().lexically_relative(folder_));
  }
  std::ranges::sort(files);
  sync_folder(folder_);
  // This fails, and replaces nothing, if the target has been filled meanwhile.
  fs::rename(folder_, target_);
  sync_folder(target_.parent_path());
  return files;
}

std::vector<fs::path> ExportDraft::publish_file(const std::string& companion) {
  require_free_file(target_);
  const fs::path place = place_for_companion(folder_ / companion, target_);
  const bool is_new = !fs::exists(place);
  if (is_new) fs::rename(folder_ / companion, place);
  try {
    fs::rename(folder_ / target_.filename(), target_);
  } catch (...) {
    if (std::error_code ignored; is_new) fs::remove(place, ignored);
    throw;
  }
  sync_folder(target_.parent_path());
  return {target_, place};
}

}  // namespace trainyard
