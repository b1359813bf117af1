#pragma once

#include <filesystem>

#include "base/error.h"
#include "run/checkpoints.h"

// A checkpoint's manifest.json.

namespace trainyard {

constexpr const char* kManifestName = "manifest.json";

/// A checkpoint of a newer format. It is not damaged, so nothing may pass over it or replace it.
class NewerCheckpoint : public FileError {
 public:
  using FileError::FileError;
};

/// Throws FileError.
Checkpoint read_manifest(const std::filesystem::path& folder);

void write_manifest(const std::filesystem::path& folder, const Checkpoint& checkpoint);

}  // namespace trainyard
