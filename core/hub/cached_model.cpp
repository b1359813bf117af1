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

std::string folder_name(std::string name) {
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return "models--" + name;
}

/// The lock lasts until the file is closed, also by a crash.
File lock(const fs::path& path, const std::function<void()>& while_waiting) {
  constexpr std::chrono::milliseconds kPause{100};
  fs::create_directories(path.parent_path());
  while (true) {
    File file = File::append(path);
    if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) {
      // Python's filelock may delete the file as it lets go, and a lock on a deleted file keeps nobody out.
      struct stat facts{};
      if (::fstat(file.descriptor(), &facts) != 0 || facts.st_nlink > 0) return file;
    } else if (const int code = errno; code != EWOULDBLOCK && code != EINTR) {
      throw std::system_error(code, std::generic_category(), "Cannot lock " + path.string());
    }
    while_waiting();
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace

CachedModel::CachedModel(const fs::path& cache, const std::string& name)
    : folder_(cache / folder_name(name)), locks_(cache / ".locks" / folder_name(name)) {}

std::optional<std::string> CachedModel::commit() const {
  std::string commit;
  if (std::ifstream(folder_ / "refs" / "main") >> commit) return commit;
  return std::nullopt;
}

void CachedModel::set_commit(const std::string& commit) const {
  // huggingface_hub calls a cache corrupt where a reference has no snapshot.
  fs::create_directories(snapshot(commit));
  fs::create_directories(folder_ / "refs");
  replace_file(folder_ / "refs" / "main", commit);
}

fs::path CachedModel::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

bool CachedModel::known_absent(const std::string& commit, const std::string& file) const {
  return fs::exists(folder_ / ".no_exist" / commit / file);
}

void CachedModel::mark_absent(const std::string& commit, const std::string& file) const {
  // The mark only saves a request, so a read-only cache does without it.
  std::error_code ignored;
  const fs::path path = folder_ / ".no_exist" / commit / file;
  fs::create_directories(path.parent_path(), ignored);
  const std::ofstream mark(path);
}

void CachedModel::add(const RemoteFile& file, const RemoteModel& remote, const ProgressSink& progress) const {
  const auto report = [&](const std::string& task, std::int64_t done, std::int64_t total) {
    if (progress) progress({.task = task + file.name, .done = done, .total = total, .counts_bytes = true});
  };
  const File held = lock(locks_ / (file.etag + ".lock"), [&] { report("Waiting for another download of ", 0, 0); });

  const fs::path blob = folder_ / "blobs" / file.etag;
  if (!fs::exists(blob)) {
    const fs::path draft = folder_ / "blobs" / (file.etag + ".incomplete");
    fs::create_directories(blob.parent_path());
    remote.download(file, draft, [&](std::int64_t done) { report("Downloading ", done, file.bytes); });
    fs::rename(draft, blob);
  }

  const fs::path link = snapshot(file.commit) / file.name;
  if (fs::exists(link)) return;
  fs::create_directories(link.parent_path());
  fs::remove(link);  // It may dangle.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
}

}  // namespace trainyard
