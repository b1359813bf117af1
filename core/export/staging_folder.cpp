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

dev_t device_of(const fs::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
}

File take_lock(const fs::path& root, const fs::path& target) {
  if (std::error_code error; !fs::create_directories(root, error) && error) {
    throw FileError(target, fmt::format("Cannot write here: {}.", error.message()));
  }
  File lock = File::append(root / "lock");
  // Only a held lock is an error: some file systems do not support locks.
  if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FileError(target, "Another export is writing this path. Wait for it, or choose another path.");
  }
  return lock;
}

fs::path companion_path(const fs::path& draft, const fs::path& target) {
  const std::string name = draft.filename();
  fs::path destination = target.parent_path() / name;
  for (int number = 1; fs::exists(fs::symlink_status(destination)); ++number) {
    if (fs::is_regular_file(destination) && read_file(destination) == read_file(draft)) break;
    destination.replace_filename(
        fmt::format("{}{}.{}", target.stem().string(), number == 1 ? "" : fmt::format("-{}", number), name));
  }
  return destination;
}

}  // namespace

void require_free_file(const fs::path& target) {
  if (fs::exists(fs::symlink_status(target))) throw FileError(target, "This exists already. Choose a new file name.");
}

void require_free_folder(const fs::path& target) {
  if (!fs::exists(fs::symlink_status(target))) return;
  if (!fs::is_directory(target) || !fs::is_empty(target)) {
    throw FileError(target, "This exists already. Choose a new or an empty folder.");
  }
  if (device_of(target) != device_of(target.parent_path())) {
    throw FileError(target,
                    "This is a mount point, which cannot be replaced atomically. Choose a new folder inside it.");
  }
}

StagingFolder::StagingFolder(const fs::path& target, std::int64_t bytes)
    : target_(target),
      root_(target.parent_path() / fmt::format(".{}.partial", target.filename().string())),
      folder_(root_ / "files"),
      lock_(take_lock(root_, target)) {
  fs::remove_all(folder_);
  if (const auto problem = disk_space_problem(root_, "The export", bytes)) {
    fs::remove_all(root_);
    ErrorInfo info = FileError(target, *problem).info();
    info.kind = ErrorKind::kDiskFull;
    throw InputError(info);
  }
  fs::create_directory(folder_);
}

StagingFolder::~StagingFolder() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::vector<fs::path> StagingFolder::publish_folder() {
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

std::vector<fs::path> StagingFolder::publish_file(const std::string& companion) {
  require_free_file(target_);
  const fs::path destination = companion_path(folder_ / companion, target_);
  const bool is_new = !fs::exists(destination);
  if (is_new) fs::rename(folder_ / companion, destination);
  try {
    fs::rename(folder_ / target_.filename(), target_);
  } catch (...) {
    if (std::error_code ignored; is_new) fs::remove(destination, ignored);
    throw;
  }
  sync_folder(target_.parent_path());
  return {target_, destination};
}

}  // namespace trainyard
