#include "run/checkpoints/checkpoint_index.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <system_error>
#include <tuple>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "run/checkpoints/manifest.h"
#include "run/journal.h"
#include "run/run_folder.h"

// Readers hold a shared flock on the manifest, and a removal needs the exclusive lock. The kernel releases both when
// their process exits.

namespace trainyard {
namespace {

void read_marks(Checkpoint& checkpoint) {
  std::error_code missing;
  checkpoint.pinned = fs::exists(checkpoint.path / kPinMark, missing);
  checkpoint.starts_branch = fs::exists(checkpoint.path / kBranchMark, missing);
  checkpoint.manual = fs::exists(checkpoint.path / kManualMark, missing);
}

bool is_gone(const fs::path& path) {
  std::error_code unreadable;
  return fs::symlink_status(path, unreadable).type() == fs::file_type::not_found;
}

/// Between opening a file and locking it, another process may have removed it.
bool is_still_at(const fs::path& path, int descriptor) {
  struct stat held{};
  struct stat named{};
  return ::fstat(descriptor, &held) == 0 && ::stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

/// Tries to lock a manifest exclusively, without blocking.
class ExclusiveLock {
 public:
  // NFS grants an exclusive lock only on a writable descriptor.
  explicit ExclusiveLock(const fs::path& manifest) : descriptor_(::open(manifest.c_str(), O_RDWR | O_CLOEXEC)) {
    is_held_ = descriptor_ >= 0 && ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 && is_still_at(manifest, descriptor_);
  }
  ExclusiveLock(const ExclusiveLock&) = delete;
  ExclusiveLock& operator=(const ExclusiveLock&) = delete;
  ~ExclusiveLock() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  int descriptor_;
  bool is_held_ = false;
};

/// Atomically renames the folder to a draft, and returns its new path.
fs::path hide(const fs::path& folder) {
  fs::path hidden = folder.parent_path() / (kDraftPrefix + folder.filename().string());
  fs::remove_all(hidden);
  fs::rename(folder, hidden);
  return hidden;
}

/// On an error the remainder is a draft, which the next start removes.
void remove_hidden(const fs::path& hidden) {
  std::error_code ignored;
  fs::remove_all(hidden, ignored);
}

}  // namespace

CheckpointIndex read_checkpoint_index(const fs::path& run) {
  CheckpointIndex index;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(run_path(run) / run_files::kCheckpoints, missing)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(kDraftPrefix) || name.find("_step_") == std::string::npos) continue;
    try {
      if (!entry.is_directory(missing) && !is_gone(entry.path())) continue;
      read_marks(index.readable.emplace_back(read_manifest(entry.path())));
    } catch (const NewerFormat& error) {
      index.newer = error.what();
    } catch (const InputError& error) {
      // A live run has just rotated this checkpoint out, so the listing may lack its successor.
      if (is_gone(entry.path())) return read_checkpoint_index(run);
      index.damaged.emplace_back(error.what());
    }
  }
  std::ranges::sort(index.readable, [](const Checkpoint& a, const Checkpoint& b) {
    return std::tie(a.position.step, a.path) < std::tie(b.position.step, b.path);
  });
  return index;
}

bool lock_checkpoint(Checkpoint& checkpoint) try {
  const auto manifest = std::make_shared<const File>(File::open(checkpoint.path / kManifestName));
  while (::flock(manifest->descriptor(), LOCK_SH) != 0) {
    if (errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "Cannot lock " + manifest->path().string());
    }
  }
  if (!is_still_at(manifest->path(), manifest->descriptor())) return false;
  checkpoint = read_manifest(checkpoint.path);
  read_marks(checkpoint);
  checkpoint.read_lock = manifest;
  return true;
} catch (const FileError&) {
  if (is_gone(checkpoint.path)) return false;
  throw;
}

void unlock_checkpoint(const Checkpoint& checkpoint) {
  if (checkpoint.read_lock) ::flock(checkpoint.read_lock->descriptor(), LOCK_UN);
}

void verify_sizes(const Checkpoint& checkpoint) {
  for (const CheckpointFile& file : checkpoint.files) {
    const fs::path path = checkpoint.path / file.name;
    if (const std::int64_t bytes = File::open(path).size(); bytes != file.bytes) {
      throw FileError(path, fmt::format("The file is damaged: it has {} bytes instead of {}.", bytes, file.bytes));
    }
  }
}

void verify_checksums(const Checkpoint& checkpoint, const ProgressSink& progress) {
  constexpr std::int64_t kBufferBytes = 1 << 20;
  verify_sizes(checkpoint);
  Progress read{fmt::format("Checking step {}", checkpoint.position.step), 0, checkpoint.bytes(), true};
  std::vector<std::byte> buffer(kBufferBytes);
  for (const CheckpointFile& listed : checkpoint.files) {
    const File file = File::open(checkpoint.path / listed.name);
    Hasher hasher;
    for (std::int64_t offset = 0; offset < listed.bytes; offset += kBufferBytes) {
      const std::span bytes = std::span(buffer).first(std::min(kBufferBytes, listed.bytes - offset));
      file.read_at(offset, bytes);
      hasher.add(bytes);
      read.done += std::ssize(bytes);
      if (progress) progress(read);
    }
    if (hasher.digest() != listed.checksum) {
      throw FileError(file.path(), "The file is damaged: its checksum has changed.");
    }
  }
}

std::string step_name(const Checkpoint& checkpoint) { return fmt::format("step:{}", checkpoint.position.step); }

bool remove_unless_locked(const fs::path& run, const Checkpoint& checkpoint, const char* reason,
                          const std::function<bool(const Checkpoint&)>& is_wanted) {
  std::optional<ExclusiveLock> lock(std::in_place, checkpoint.path / kManifestName);
  if (!lock->is_held()) return is_gone(checkpoint.path);
  Checkpoint marked = checkpoint;
  read_marks(marked);
  if (is_wanted(marked)) return true;

  JsonLinesWriter events = event_writer(run);
  const fs::path hidden = hide(checkpoint.path);
  lock.reset();
  const Event event{
      "removed", seconds_now(), checkpoint.position.step, {{"path", checkpoint.path}, {"reason", reason}}};
  try {
    events.append(to_json(event));
  } catch (const std::system_error&) {
    // On a full disk, removing the files frees the space for the event.
    remove_hidden(hidden);
    events.flush();
  }
  remove_hidden(hidden);
  return true;
}

void discard_replaced(const fs::path& folder, const fs::path& successor) {
  for (const char* mark : kMarks) {
    if (fs::exists(folder / mark)) fs::rename(folder / mark, successor / mark);
  }
  remove_hidden(hide(folder));
}

}  // namespace trainyard
