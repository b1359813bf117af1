#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/progress.h"
#include "hub/remote_model.h"

namespace trainyard {

/// One model's folder in the Hugging Face cache, with the same layout and locks as huggingface_hub:
///
///     models--ORG--NAME/refs/REVISION             the commit hash of that revision
///     models--ORG--NAME/blobs/ETAG                a file's bytes (ETAG.incomplete during the download)
///     models--ORG--NAME/snapshots/COMMIT/FILE     a relative link to its blob
///     models--ORG--NAME/.no_exist/COMMIT/FILE     marks a file that does not exist at that commit
///     .locks/models--ORG--NAME/ETAG.lock
class CachedModel {
 public:
  CachedModel(const std::filesystem::path& cache, const HubName& name);

  /// The commit hash that the revision resolved to when it was last looked up.
  [[nodiscard]] std::optional<std::string> commit() const;
  void set_commit(const std::string& commit) const;

  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;

  [[nodiscard]] bool known_absent(const std::string& commit, const std::string& file) const;
  void mark_absent(const std::string& commit, const std::string& file) const;

  /// Links the file into its snapshot. Downloads the blob unless it is cached or another process is downloading it.
  void add(const RemoteFile& file, const RemoteModel& remote, const ProgressSink& progress) const;

 private:
  HubName name_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace trainyard
