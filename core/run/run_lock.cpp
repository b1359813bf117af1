#include "run/run_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>

#include "base/error.h"
#include "base/system.h"
#include "run/journal.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

fs::path lock_file(const fs::path& run) { return run / run_files::kControl / "lock"; }
fs::path start_file(const fs::path& run) { return run / run_files::kControl / "start"; }

File open_lock_file(const fs::path& run) {
  fs::create_directories(run / run_files::kControl);
  return File::append(lock_file(run));
}

// Open file description (OFD) locks are inherited by child processes like flock() locks, and can be queried like POSIX
// locks.
constexpr struct flock kWholeFile = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

}  // namespace

RunLock::RunLock(const fs::path& run) : file_(open_lock_file(run)) {
  if (::fcntl(descriptor(), F_OFD_SETLK, &kWholeFile) != 0) {
    const int code = errno;
    if (code == EAGAIN || code == EACCES) throw FileError(run, "Another process is training in this folder.");
    throw std::system_error(code, std::generic_category(), "Cannot lock " + lock_file(run).string());
  }
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  clear_rank_failures(run);
  fs::create_directories(run / run_files::kCommands);
  std::error_code already_removed;
  for (const auto& entry : fs::directory_iterator(run / run_files::kCommands)) fs::remove(entry, already_removed);
  replace_file(start_file(run), fmt::format("{}-{}\n", now, ::getpid()), Durability::kCached);
}

bool is_locked(const fs::path& run) {
  const int descriptor = ::open(lock_file(run).c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  struct flock holder = kWholeFile;
  const bool locked = ::fcntl(descriptor, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
  ::close(descriptor);
  return locked;
}

bool inherits_lock(const fs::path& run) {
  const std::optional<std::string> descriptor = environment(RunLock::kVariable);
  std::error_code missing;
  return descriptor && fs::equivalent("/proc/self/fd/" + *descriptor, lock_file(run), missing);
}

std::string start_id(const fs::path& run) { return fs::exists(start_file(run)) ? read_file(start_file(run)) : ""; }

}  // namespace trainyard
