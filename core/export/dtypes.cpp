#include "export/dtypes.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "checkpoint/tensor_files.h"

namespace trainyard {
namespace {

// A q8_0 block is an fp16 scale and then 32 signed bytes.
constexpr std::int64_t kBlockElements = 32;
constexpr std::int64_t kScaleBytes = 2;
constexpr double kMaxCode = 127;

constexpr std::array kDtypes = {
    Dtype{"fp32", "F32", "float32", 0, 0, at::kFloat, 1, 4, 0, 0},
    Dtype{"fp16", "F16", "float16", 1, 1, at::kHalf, 1, 2, 0x1p-11, 0x1p-25},
    Dtype{"bf16", "BF16", "bfloat16", 30, 32, at::kBFloat16, 1, 2, 0x1p-8, 0x1p-126},
    // Half a quantization step, plus the rounding of the scale.
    Dtype{"q8_0", "", "", 8, 7, at::kChar, kBlockElements, kScaleBytes + kBlockElements, 0.5 / kMaxCode + 0x1p-10,
          kMaxCode * 0x1p-24},
};

Tensor rounded(const Tensor& values, at::ScalarType scalar, const std::string& name, const Dtype& dtype) {
  Tensor result = values.to(scalar);
  if (!result.isfinite().all().item<bool>()) {
    throw InputError(fmt::format("{} has values that {} cannot hold.", name, dtype.name));
  }
  return result;
}

/// The operations and their order are ggml's, so the result is bit-identical.
Tensor quantize(const Tensor& values, const std::string& name, const Dtype& dtype) {
  const Tensor blocks = values.view({-1, kBlockElements});
  const Tensor scales = blocks.abs().amax(1, /*keepdim=*/true).div_(kMaxCode);
  const Tensor codes = blocks.mul(scales.reciprocal().nan_to_num_(0, 0));
  // Truncating after this rounds halves away from zero, where round() would go to even.
  codes.add_(codes.sign(), std::nextafter(0.5F, 0.0F));
  return at::cat({rounded(scales, at::kHalf, name, dtype).view(at::kChar), codes.to(at::kChar)}, 1);
}

Tensor dequantize(const Tensor& stored) {
  const Tensor blocks = stored.view({-1, kScaleBytes + kBlockElements});
  const Tensor scales = blocks.slice(1, 0, kScaleBytes).contiguous().view(at::kHalf);
  return blocks.slice(1, kScaleBytes).to(at::kFloat).mul_(scales).flatten();
}

}  // namespace

const Dtype& find_dtype(std::string_view name) {
  if (name == "f32") name = "fp32";
  if (name == "f16") name = "fp16";
  const auto* dtype = std::ranges::find(kDtypes, name, &Dtype::name);
  if (dtype == kDtypes.end()) throw InputError(fmt::format("--dtype is {}. Use fp32, bf16, fp16 or q8_0.", name));
  return *dtype;
}

void encode_tensor(const std::string& name, const Tensor& values, const Dtype& dtype,
                   const std::function<void(std::span<const std::byte>)>& sink) {
  for (const Tensor& slice : values.contiguous().flatten().split(kSliceElements)) {
    sink(bytes_of(dtype.is_quantized() ? quantize(slice, name, dtype) : rounded(slice, dtype.scalar, name, dtype)));
  }
}

Tensor decode_tensor(std::int64_t elements, const Dtype& dtype,
                     const std::function<void(std::int64_t, std::span<std::byte>)>& source) {
  Tensor values = at::empty({elements}, at::kFloat);
  std::int64_t offset = 0;
  for (const Tensor& slice : values.split(kSliceElements)) {
    const Tensor stored = at::empty({dtype.bytes(slice.numel())}, at::kChar);
    source(offset, bytes_of(stored));
    slice.copy_(dtype.is_quantized() ? dequantize(stored) : stored.view(dtype.scalar));
    offset += stored.numel();
  }
  return values;
}

}  // namespace trainyard
