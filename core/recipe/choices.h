#pragma once

#include <cstdint>

// The enums that many headers need, so that they can avoid recipe.h: editing that header rebuilds all that include it.

namespace trainyard {

/// Defined in recipe.h.
struct Recipe;

enum class Task : std::uint8_t { kSft, kPretrain, kImage, kSpeech };
enum class Precision : std::uint8_t { kAuto, kFp32, kBf16, kFp16 };

}  // namespace trainyard
