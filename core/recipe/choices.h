#pragma once

#include <cstdint>

namespace trainyard {

/// See recipe.h, which headers leave out where they can: an edit to it recompiles all that includes it.
struct Recipe;

enum class Task : std::uint8_t { kSft, kPretrain, kImage, kSpeech };
enum class Precision : std::uint8_t { kAuto, kFp32, kBf16, kFp16 };

}  // namespace trainyard
