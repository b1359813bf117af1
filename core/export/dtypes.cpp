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
constexpr double kLargestStep = 127;

constexpr std::array kTypes = {
    NumberType{"fp32", "F32", "float32", 0, 0, at::kFloat, 1, 4, 0, 0},
    NumberType{"fp16", "F16", "float16", 1, 1, at::kHalf, 1, 2, 0x1p-11, 0x1p-25},
    NumberType{"bf16", "BF16", "bfloat16", 30, 32, at::kBFloat16, 1, 2, 0x1p-8, 0x1p-126},
    // Half a step, and the scale's own rounding.
    NumberType{"q8_0", "", "", 8, 7, at::kChar, kBlockElements, kScaleBytes + kBlockElements,
               0.5 / kLargestStep + 0x1p-10, kLargestStep * 0x1p-24},
};

Tensor rounded(const Tensor& values, at::ScalarType scalar, const std::string& name, const NumberType& type) {
  Tensor result = values.to(scalar);
  if (!result.isfinite().all().item<bool>()) {
    throw InputError(fmt::format("{} has values that {} cannot hold.", name, type.name));
  }
  return result;
}

/// Each operation is ggml's own, in its order, so that the bits are too.
Tensor quantise(const Tensor& values, const std::string& name, const NumberType& type) {
  const Tensor blocks = values.view({-1, kBlockElements});
  const Tensor scales = blocks.abs().amax(1, /*keepdim=*/true).div_(kLargestStep);
  const Tensor steps = blocks.mul(scales.reciprocal().nan_to_num_(0, 0));
  // Truncating after this rounds halves away from zero, where round() would go to even.
  steps.add_(steps.sign(), std::nextafter(0.5F, 0.0F));
  return at::cat({rounded(scales, at::kHalf, name, type).view(at::kChar), steps.to(at::kChar)}, 1);
}

Tensor dequantise(const Tensor& stored) {
  const Tensor blocks = stored.view({-1, kScaleBytes + kBlockElements});
  const Tensor scales = blocks.slice(1, 0, kScaleBytes).contiguous().view(at::kHalf);
  return blocks.slice(1, kScaleBytes).to(at::kFloat).mul_(scales).flatten();
}

}  // namespace

const NumberType& number_type(std::string_view name) {
  if (name == "f32") name = "fp32";
  if (name == "f16") name = "fp16";
  const auto* type = std::ranges::find(kTypes, name, &NumberType::name);
  if (type == kTypes.end()) throw InputError(fmt::format("--dtype is {}. Use fp32, bf16, fp16 or q8_0.", name));
  return *type;
}

void encode_numbers(const std::string& name, const Tensor& values, const NumberType& type,
                    const std::function<void(std::span<const std::byte>)>& sink) {
  for (const Tensor& slice : values.contiguous().flatten().split(kSliceElements)) {
    sink(bytes_of(type.is_quantised() ? quantise(slice, name, type) : rounded(slice, type.scalar, name, type)));
  }
}

Tensor decode_numbers(std::int64_t elements, const NumberType& type,
                      const std::function<void(std::int64_t, std::span<std::byte>)>& source) {
  Tensor values = at::empty({elements}, at::kFloat);
  std::int64_t offset = 0;
  for (const Tensor& slice : values.split(kSliceElements)) {
    const Tensor stored = at::empty({type.bytes(slice.numel())}, at::kChar);
    source(offset, bytes_of(stored));
    slice.copy_(type.is_quantised() ? dequantise(stored) : stored.view(type.scalar));
    offset += stored.numel();
  }
  return values;
}

}  // namespace trainyard
