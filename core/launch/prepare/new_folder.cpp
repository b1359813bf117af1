#include "launch/prepare/new_folder.h"

#include <utility>

#include "base/error.h"
#include "run/run_folder.h"

namespace trainyard {

NewFolder::NewFolder(fs::path folder) : path_(std::move(folder)) {
  require_free_output(path_);
  lock_.emplace(path_);
  // Check again, now that no other process can be creating a run here.
  require_free_output(path_);
  set_unfinished_run_aside(path_);
  File::create(path_ / run_files::kUnfinished).close();
}

NewFolder::~NewFolder() {
  try {
    if (lock_) clear_unfinished_run(path_);
  } catch (const fs::filesystem_error&) {
    return;  // The next launch here moves the files aside.
  }
}

NewFolder NewFolder::beside(const fs::path& run) {
  while (true) {
    const fs::path free = free_run_path(run);
    try {
      return NewFolder(free);
    } catch (const InputError&) {
      if (free_run_path(run) == free) throw;
    }
  }
}

RunLock NewFolder::finish() {
  fs::remove(path_ / run_files::kUnfinished);
  return *std::exchange(lock_, std::nullopt);
}

}  // namespace trainyard
