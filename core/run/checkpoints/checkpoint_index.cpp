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

// A claim is a shared lock on the manifest, and a removal takes that lock for itself. The kernel ends both with their
// process.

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

/// A manifest's lock, if it could be had at once.
class SoleLock {
 public:
  // NFS gives this kind of lock only to a descriptor that can write.
  explicit SoleLock(const fs::path& manifest) : descriptor_(::open(manifest.c_str(), O_RDWR | O_CLOEXEC)) {
    is_held_ = descriptor_ >= 0 && ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 && is_still_at(manifest, descriptor_);
  }
  SoleLock(const SoleLock&) = delete;
  SoleLock& operator=(const SoleLock&) = delete;
  ~SoleLock() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  int descriptor_;
  bool is_held_ = false;
};

/// Takes the folder off the shelf in one step, and returns where it is now.
fs::path hide(const fs::path& folder) {
  fs::path hidden = folder.parent_path() / (kDraftPrefix + folder.filename().string());
  fs::remove_all(hidden);
  fs::rename(folder, hidden);
  return hidden;
}

/// What is left is a draft, which the next start removes.
void remove_hidden(const fs::path& hidden) {
  std::error_code ignored;
  fs::remove_all(hidden, ignored);
}

}  // namespace

Shelf scan_shelf(const fs::path& run) {
  Shelf shelf;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(run_path(run) / run_files::kCheckpoints, missing)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(kDraftPrefix) || name.find("_step_") == std::string::npos) continue;
    try {
      if (!entry.is_directory(missing) && !is_gone(entry.path())) continue;
      read_marks(shelf.readable.emplace_back(read_manifest(entry.path())));
    } catch (const NewerFormat& error) {
      shelf.newer = error.what();
    } catch (const InputError& error) {
      // A live run has removed it meanwhile, for one that this listing may lack.
      if (is_gone(entry.path())) return scan_shelf(run);
      shelf.damaged.emplace_back(error.what());
    }
  }
  std::ranges::sort(shelf.readable, [](const Checkpoint& a, const Checkpoint& b) {
    return std::tie(a.position.step, a.path) < std::tie(b.position.step, b.path);
  });
  return shelf;
}

bool claim_checkpoint(Checkpoint& checkpoint) try {
  const auto manifest = std::make_shared<const File>(File::open(checkpoint.path / kManifestName));
  while (::flock(manifest->descriptor(), LOCK_SH) != 0) {
    if (errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "Cannot lock " + manifest->path().string());
    }
  }
  if (!is_still_at(manifest->path(), manifest->descriptor())) return false;
  checkpoint = read_manifest(checkpoint.path);
  read_marks(checkpoint);
  checkpoint.claim = manifest;
  return true;
} catch (const FileError&) {
  if (is_gone(checkpoint.path)) return false;
  throw;
}

void release_checkpoint(const Checkpoint& checkpoint) {
  if (checkpoint.claim) ::flock(checkpoint.claim->descriptor(), LOCK_UN);
}

void check_sizes(const Checkpoint& checkpoint) {
  for (const CheckpointFile& file : checkpoint.files) {
    const fs::path path = checkpoint.path / file.name;
    if (const std::int64_t bytes = File::open(path).size(); bytes != file.bytes) {
      throw FileError(path, fmt::format("The file is damaged: it has {} bytes instead of {}.", bytes, file.bytes));
    }
  }
}

void check_contents(const Checkpoint& checkpoint, const ProgressSink& progress) {
  constexpr std::int64_t kBytesAtOnce = 1 << 20;
  check_sizes(checkpoint);
  Progress read{fmt::format("Checking step {}", checkpoint.position.step), 0, checkpoint.bytes(), true};
  std::vector<std::byte> buffer(kBytesAtOnce);
  for (const CheckpointFile& listed : checkpoint.files) {
    const File file = File::open(checkpoint.path / listed.name);
    Hasher hasher;
    for (std::int64_t offset = 0; offset < listed.bytes; offset += kBytesAtOnce) {
      const std::span bytes = std::span(buffer).first(std::min(kBytesAtOnce, listed.bytes - offset));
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

bool remove_unclaimed(const fs::path& run, const Checkpoint& checkpoint, const char* reason,
                      const std::function<bool(const Checkpoint&)>& is_wanted) {
  std::optional<SoleLock> lock(std::in_place, checkpoint.path / kManifestName);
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
    // On a full disk, the removal makes room for its own event.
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
