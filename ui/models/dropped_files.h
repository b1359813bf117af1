#pragma once

#include <QString>
#include <cstdint>

namespace trainyard {

enum class Dropped : std::uint8_t { kRun, kRecipe, kDeepSpeedConfig, kModel, kClipOrImage, kData };

/// Whether the file is named as a recipe, or reads as one. Reads the disk.
bool isRecipeFile(const QString& path);

/// What a path that was dropped on the window, or named at its start, is taken for. Reads the disk.
Dropped classifyDropped(const QString& path);

}  // namespace trainyard
