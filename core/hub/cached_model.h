#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/progress.h"
#include "hub/remote_model.h"

namespace trainyard {

/// One model's place in the Hugging Face cache, laid out and locked as huggingface_hub does it:
///
///     models--ORG--NAME/refs/REVISION             its commit
///     models--ORG--NAME/blobs/ETAG                a file's bytes (ETAG.incomplete until they are whole)
///     models--ORG--NAME/snapshots/COMMIT/FILE     a relative link to its blob
///     models--ORG--NAME/.no_exist/COMMIT/FILE     marks a file that the commit lacks
///     .locks/models--ORG--NAME/ETAG.lock
class CachedModel {
 public:
  CachedModel(const std::filesystem::path& cache, const HubName& name);

  /// The commit that the revision was when it was last looked up.
  [[nodiscard]] std::optional<std::string> commit() const;
  void set_commit(const std::string& commit) const;

  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;

  [[nodiscard]] bool known_absent(const std::string& commit, const std::string& file) const;
  void mark_absent(const std::string& commit, const std::string& file) const;

  /// Puts the file into its snapshot, downloading it unless its blob is here or another process is getting it.
  void add(const RemoteFile& file, const RemoteModel& remote, const ProgressSink& progress) const;

 private:
  HubName name_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace trainyard
