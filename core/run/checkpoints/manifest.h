#pragma once

#include <filesystem>

#include "base/versioned.h"
#include "run/checkpoints/checkpoints.h"

// Reading and writing a checkpoint's manifest.json.

namespace trainyard {

constexpr const char* kManifestName = "manifest.json";

/// Throws FileError.
Checkpoint read_manifest(const std::filesystem::path& folder);

void write_manifest(const std::filesystem::path& folder, const Checkpoint& checkpoint);

}  // namespace trainyard
