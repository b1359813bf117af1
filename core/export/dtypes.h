#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "device/device.h"

// The types in which an export stores its numbers.

namespace trainyard {

struct NumberType {
  std::string_view name;  ///< As --dtype has it.
  std::string_view in_safetensors;
  std::string_view in_config;
  std::uint32_t in_gguf = 0;
  std::uint32_t gguf_file_type = 0;
  at::ScalarType scalar = at::kFloat;  ///< kChar where it is quantised.
  std::int64_t block_elements = 1;
  std::int64_t block_bytes = 0;
  /// Storing moves a value by no more than `relative_error` times the largest in its block, plus `absolute_error`.
  double relative_error = 0;
  double absolute_error = 0;

  [[nodiscard]] bool is_quantised() const { return block_elements > 1; }
  [[nodiscard]] std::int64_t bytes(std::int64_t elements) const { return elements / block_elements * block_bytes; }
};

/// fp32 or f32, bf16, fp16 or f16, or q8_0. Throws InputError.
const NumberType& number_type(std::string_view name);

/// Tensors are converted and compared in slices of this many elements, so that no further whole copy is made.
constexpr std::int64_t kSliceElements = std::int64_t{1} << 20U;

/// Hands `sink` the stored form of fp32 values, slice by slice. Throws InputError for one that the type cannot hold.
void encode_numbers(const std::string& name, const Tensor& values, const NumberType& type,
                    const std::function<void(std::span<const std::byte>)>& sink);

/// Flat and in fp32. `source` fills its span from an offset into the stored form.
Tensor decode_numbers(std::int64_t elements, const NumberType& type,
                      const std::function<void(std::int64_t, std::span<std::byte>)>& source);

}  // namespace trainyard
