#include "run/copy_files.h"

#include "base/files.h"

namespace trainyard {

void copy_synced(const fs::path& from, const fs::path& to) {
  fs::copy_file(from, to);
  fs::permissions(to, fs::perms::owner_write, fs::perm_options::add);
  File::open(to).sync();
}

void link_or_copy(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::create_hard_link(from, to, error);
  if (error) copy_synced(from, to);
}

void copy_folder(const fs::path& from, const fs::path& to, void (*copy)(const fs::path&, const fs::path&)) {
  if (!fs::is_directory(from)) return;
  fs::create_directories(to);
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    const fs::path target = to / entry.path().filename();
    entry.is_directory() ? copy_folder(entry, target, copy) : copy(entry, target);
  }
  sync_folder(to);
}

}  // namespace trainyard
