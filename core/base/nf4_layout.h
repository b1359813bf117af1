#pragma once

#include <cstdint>

namespace trainyard {

/// An NF4 block is 32-bit words: eight of 4-bit codes, the lowest bits first, and then the fp32 scale of all 64.
constexpr std::int64_t kNf4Elements = 64;
constexpr std::int64_t kNf4Words = 9;

/// An MXFP4 block has the same size. Its last word has two 8-bit exponents, one for each 32 codes, the lowest bits
/// first.
enum class BlockFormat : std::uint8_t { kNf4, kMxfp4 };

}  // namespace trainyard
