#include "kernels/nf4.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "base/in_parallel.h"
#include "base/nf4_layout.h"

namespace trainyard {
namespace {

void quantize_block(std::span<const float, kNf4Elements> values, std::span<std::uint32_t, kNf4Words> words) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const float inverse = largest > 0 ? 1 / largest : 0;
  // A code counts the midpoints below the value. Level by level, so that the compiler takes many values at once.
  std::array<std::uint32_t, kNf4Elements> codes{};
  for (std::size_t level = 1; level < kNf4Levels.size(); ++level) {
    const float midpoint = (kNf4Levels[level - 1] + kNf4Levels[level]) / 2;
    for (std::size_t i = 0; i < codes.size(); ++i) codes[i] += values[i] * inverse > midpoint ? 1 : 0;
  }
  std::ranges::fill(words, 0);
  for (std::size_t i = 0; i < codes.size(); ++i) words[i / 8] |= codes[i] << (i % 8 * 4);
  words.back() = std::bit_cast<std::uint32_t>(largest);
}

}  // namespace

Tensor quantize_nf4(const Tensor& values) {
  constexpr std::int64_t kBlocksATurn = 1024;
  const Tensor wide = values.to(at::kFloat).contiguous();
  const std::int64_t blocks = wide.numel() / kNf4Elements;
  Tensor words = at::empty({blocks, kNf4Words}, at::kFloat);
  const auto* from = wide.const_data_ptr<float>();
  auto* to = static_cast<std::uint32_t*>(words.data_ptr());
  in_parallel((blocks + kBlocksATurn - 1) / kBlocksATurn, [&](std::size_t turn) {
    const auto first = static_cast<std::int64_t>(turn) * kBlocksATurn;
    for (std::int64_t block = first; block < std::min(blocks, first + kBlocksATurn); ++block) {
      quantize_block(std::span<const float, kNf4Elements>(from + block * kNf4Elements, kNf4Elements),
                     std::span<std::uint32_t, kNf4Words>(to + block * kNf4Words, kNf4Words));
    }
  });
  return words;
}

}  // namespace trainyard
