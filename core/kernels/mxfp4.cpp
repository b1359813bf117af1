#include "kernels/mxfp4.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros_like.h>

#include <vector>

#include "base/nf4_layout.h"

namespace trainyard {
namespace {

constexpr std::int64_t kCodeBytes = kNf4Elements / 2;

}  // namespace

Tensor pack_mxfp4(const Tensor& codes, const Tensor& scales) {
  const Tensor pairs = scales.reshape({-1, 2});
  return at::cat({codes.reshape({-1, kCodeBytes}), pairs, at::zeros_like(pairs)}, 1).view(at::kFloat);
}

Tensor dequantize_mxfp4(const Tensor& blocks, at::ScalarType dtype) {
  // A byte is two codes, so one look-up gives two neighbours.
  std::vector<float> pairs;
  for (const float second : kMxfp4Levels) {
    for (const float first : kMxfp4Levels) pairs.insert(pairs.end(), {first, second});
  }
  const Tensor table = to_device(pairs, blocks.device()).view({-1, 2});
  const Tensor bytes = blocks.view(at::kByte);
  // A scale is an fp32's exponent field, except that 0 stands for 2^-127, which is subnormal.
  const Tensor scales = bytes.narrow(1, kCodeBytes, 2).to(at::kInt).mul_(1 << 23).clamp_min_(1 << 22).view(at::kFloat);
  const Tensor levels = table.index_select(0, bytes.narrow(1, 0, kCodeBytes).to(at::kInt).flatten());
  return levels.view({-1, 2, kNf4Elements / 2}).mul_(scales.unsqueeze(2)).view({-1, kNf4Elements}).to(dtype);
}

}  // namespace trainyard
