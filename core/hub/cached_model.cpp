#include "hub/cached_model.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <system_error>
#include <thread>

#include "base/files.h"

namespace trainyard {
namespace {

/// Takes an exclusive lock, which is released when the file is closed or the process dies.
File lock(const fs::path& path, const std::function<void()>& while_waiting) {
  constexpr std::chrono::milliseconds kPause{100};
  fs::create_directories(path.parent_path());
  while (true) {
    File file = File::append(path);
    // Lets a group share the cache whatever the umask. Only the file's owner can change the mode, so failure is
    // ignored.
    ::fchmod(file.descriptor(), 0664);
    if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) {
      // Python's filelock may delete the file on release, and a lock on a deleted file excludes nobody.
      struct stat info{};
      if (::fstat(file.descriptor(), &info) != 0 || info.st_nlink > 0) return file;
    } else if (const int code = errno; code != EWOULDBLOCK && code != EINTR) {
      throw std::system_error(code, std::generic_category(), "Cannot lock " + path.string());
    }
    while_waiting();
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace

CachedModel::CachedModel(const fs::path& cache, const HubName& name)
    : name_(name), folder_(cache / name.cache_folder()), locks_(cache / ".locks" / name.cache_folder()) {}

std::optional<std::string> CachedModel::commit() const {
  if (name_.is_commit_hash())
    return fs::exists(snapshot(name_.revision)) ? std::optional(name_.revision) : std::nullopt;
  std::string commit;
  if (std::ifstream(folder_ / "refs" / name_.revision) >> commit) return commit;
  return std::nullopt;
}

void CachedModel::set_commit(const std::string& commit) const {
  // huggingface_hub reports a corrupt cache if a ref has no snapshot.
  fs::create_directories(snapshot(commit));
  if (name_.is_commit_hash()) return;
  const fs::path reference = folder_ / "refs" / name_.revision;
  fs::create_directories(reference.parent_path());
  replace_file(reference, commit);
}

fs::path CachedModel::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

bool CachedModel::known_absent(const std::string& commit, const std::string& file) const {
  return fs::exists(folder_ / ".no_exist" / commit / file);
}

void CachedModel::mark_absent(const std::string& commit, const std::string& file) const {
  // The marker only saves a request, so errors from a read-only cache are ignored.
  std::error_code ignored;
  const fs::path path = folder_ / ".no_exist" / commit / file;
  fs::create_directories(path.parent_path(), ignored);
  const std::ofstream mark(path);
}

void CachedModel::add(const RemoteFile& file, const RemoteModel& remote, const ProgressSink& progress) const {
  const auto report = [&](const std::string& task, std::int64_t done, std::int64_t total) {
    if (progress) progress({.task = task + file.name, .done = done, .total = total, .counts_bytes = true});
  };
  const File blob_lock =
      lock(locks_ / (file.etag + ".lock"), [&] { report("Waiting for another download of ", 0, 0); });

  const fs::path blob = folder_ / "blobs" / file.etag;
  if (!fs::exists(blob)) {
    const fs::path partial = folder_ / "blobs" / (file.etag + ".incomplete");
    fs::create_directories(blob.parent_path());
    remote.download(file, partial, [&](std::int64_t done) { report("Downloading ", done, file.bytes.value_or(0)); });
    fs::rename(partial, blob);
  }

  const fs::path link = snapshot(file.commit) / file.name;
  if (fs::exists(link)) return;
  fs::create_directories(link.parent_path());
  fs::remove(link);  // It may be a dangling link.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
}

}  // namespace trainyard
