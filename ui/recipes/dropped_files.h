#pragma once

#include <QString>
#include <cstdint>

namespace trainyard {

/// What a file or folder that was dropped on the window is used as.
enum class DroppedKind : std::uint8_t { kRun, kRecipe, kDeepSpeedConfig, kModel, kMedia, kData };

/// Whether the file has a YAML suffix or parses as a recipe. Reads the disk.
bool isRecipeFile(const QString& path);

/// Classifies a path that was dropped on the window or given on the command line. Reads the disk.
DroppedKind classifyDropped(const QString& path);

}  // namespace trainyard
