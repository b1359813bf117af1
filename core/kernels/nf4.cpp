#include "kernels/nf4.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "base/nf4_layout.h"
#include "base/parallel_for.h"

namespace trainyard {
namespace {

void quantize_block(std::span<const float, kNf4Elements> values, std::span<std::uint32_t, kNf4Words> words) {
  float absmax = 0;
  for (const float value : values) absmax = std::max(absmax, std::abs(value));
  const float inverse = absmax > 0 ? 1 / absmax : 0;
  // A code is the number of midpoints below the value. Looping over levels first lets the compiler vectorize.
  std::array<std::uint32_t, kNf4Elements> codes{};
  for (std::size_t level = 1; level < kNf4Levels.size(); ++level) {
    const float midpoint = (kNf4Levels[level - 1] + kNf4Levels[level]) / 2;
    for (std::size_t i = 0; i < codes.size(); ++i) codes[i] += values[i] * inverse > midpoint ? 1 : 0;
  }
  std::ranges::fill(words, 0);
  for (std::size_t i = 0; i < codes.size(); ++i) words[i / 8] |= codes[i] << (i % 8 * 4);
  words.back() = std::bit_cast<std::uint32_t>(absmax);
}

}  // namespace

Tensor quantize_nf4(const Tensor& values) {
  constexpr std::int64_t kBlocksPerTask = 1024;
  const Tensor values_fp32 = values.to(at::kFloat).contiguous();
  const std::int64_t blocks = values_fp32.numel() / kNf4Elements;
  Tensor words = at::empty({blocks, kNf4Words}, at::kFloat);
  const auto* from = values_fp32.const_data_ptr<float>();
  auto* to = static_cast<std::uint32_t*>(words.data_ptr());
  parallel_for((blocks + kBlocksPerTask - 1) / kBlocksPerTask, [&](std::size_t task) {
    const auto first = static_cast<std::int64_t>(task) * kBlocksPerTask;
    for (std::int64_t block = first; block < std::min(blocks, first + kBlocksPerTask); ++block) {
      quantize_block(std::span<const float, kNf4Elements>(from + block * kNf4Elements, kNf4Elements),
                     std::span<std::uint32_t, kNf4Words>(to + block * kNf4Words, kNf4Words));
    }
  });
  return words;
}

}  // namespace trainyard
