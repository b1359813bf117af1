#include "base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace trainyard {
namespace {

[[noreturn]] void fail(std::string_view verb, const fs::path& path) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), fmt::format("Cannot {} {}", verb, path.string()));
}

int open_for_writing(const fs::path& path, int flags) {
  const int descriptor = ::open(path.c_str(), flags | O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail("write", path);
  return descriptor;
}

}  // namespace

File File::open(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw FileError(path, std::generic_category().message(errno) + ".");
  return {path, descriptor};
}

File File::create(const fs::path& path) { return {path, open_for_writing(path, O_TRUNC)}; }

File File::append(const fs::path& path) { return {path, open_for_writing(path, O_APPEND)}; }

File::File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::int64_t File::size() const {
  struct stat info{};
  if (::fstat(descriptor_, &info) != 0) fail("get the size of", path_);
  return info.st_size;
}

void File::read_at(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw FileError(path_, std::generic_category().message(errno) + ".");
    if (count == 0) throw FileError(path_, "The file is cut short.");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write", path_);
    bytes = bytes.subspan(count);
  }
}

void File::sync() {
  if (::fsync(descriptor_) != 0) fail("flush", path_);
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0) fail("close", path_);
}

std::string read_file(const fs::path& path) {
  const File file = File::open(path);
  // Read to the end rather than by size: pipes and /proc report none.
  constexpr std::size_t kBlockBytes = 1U << 16U;
  std::string content;
  content.reserve(file.size() + kBlockBytes);
  while (true) {
    const std::size_t used = content.size();
    content.resize(used + kBlockBytes);
    const ssize_t count = ::read(file.descriptor(), &content[used], kBlockBytes);
    if (count < 0 && errno != EINTR) throw FileError(path, std::generic_category().message(errno) + ".");
    content.resize(used + std::max<ssize_t>(count, 0));
    if (count == 0) return content;
  }
}

void replace_file(const fs::path& path, std::string_view content, Durability durability) {
  const fs::path temporary = path.parent_path() / fmt::format(".{}.{}.tmp", path.filename().string(), ::gettid());
  try {
    File file = File::create(temporary);
    file.write(content);
    if (durability == Durability::kSynced) file.sync();
    file.close();
    fs::rename(temporary, path);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
  if (durability == Durability::kSynced) sync_folder(fs::absolute(path).parent_path());
}

void sync_folder(const fs::path& folder) { File::open(folder).sync(); }

}  // namespace trainyard
