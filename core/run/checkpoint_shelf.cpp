#include "run/checkpoint_shelf.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "run/manifest.h"
#include "run/run_folder.h"

namespace trainyard {

Shelf scan_shelf(const fs::path& run) {
  Shelf shelf;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(run_path(run) / run_files::kCheckpoints, missing)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(kDraftPrefix) || name.find("_step_") == std::string::npos) continue;
    try {
      if (!entry.is_directory(missing)) continue;
      Checkpoint& checkpoint = shelf.readable.emplace_back(read_manifest(entry.path()));
      checkpoint.pinned = fs::exists(entry.path() / kPinMark, missing);
      checkpoint.starts_branch = fs::exists(entry.path() / kBranchMark, missing);
    } catch (const NewerFormat& error) {
      shelf.newer = error.what();
    } catch (const InputError& error) {
      shelf.damaged.emplace_back(error.what());
    }
  }
  std::ranges::sort(shelf.readable, [](const Checkpoint& a, const Checkpoint& b) {
    return std::tie(a.position.step, a.path) < std::tie(b.position.step, b.path);
  });
  return shelf;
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

void discard_checkpoint(const fs::path& folder, const char* suffix) {
  const fs::path hidden = folder.parent_path() / (kDraftPrefix + folder.filename().string() + suffix);
  fs::remove_all(hidden);
  std::error_code error;
  fs::rename(folder, hidden, error);
  if (error == std::errc::no_such_file_or_directory) return;
  if (error) throw fs::filesystem_error("Cannot remove a checkpoint", folder, error);
  fs::remove_all(hidden);
}

}  // namespace trainyard
