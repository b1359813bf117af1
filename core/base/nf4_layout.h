#pragma once

#include <cstdint>

namespace trainyard {

/// An NF4 block is 32-bit words: eight of 4-bit codes, the lowest bits first, and then the fp32 scale of all 64.
constexpr std::int64_t kNf4Elements = 64;
constexpr std::int64_t kNf4Words = 9;

}  // namespace trainyard
