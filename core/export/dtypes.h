#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "device/device.h"

// The dtypes that an export can store, and conversion to and from them.

namespace trainyard {

struct Dtype {
  std::string_view name;  ///< The value of --dtype.
  std::string_view in_safetensors;
  std::string_view in_config;
  std::uint32_t in_gguf = 0;
  std::uint32_t gguf_file_type = 0;
  at::ScalarType scalar = at::kFloat;  ///< kChar if quantized.
  std::int64_t block_elements = 1;
  std::int64_t block_bytes = 0;
  /// Conversion changes a value by at most `relative_error` times its block's absmax, plus `absolute_error`.
  double relative_error = 0;
  double absolute_error = 0;

  [[nodiscard]] bool is_quantized() const { return block_elements > 1; }
  [[nodiscard]] std::int64_t bytes(std::int64_t elements) const { return elements / block_elements * block_bytes; }
};

/// Looks up fp32 (or f32), bf16, fp16 (or f16) or q8_0. Throws InputError.
const Dtype& find_dtype(std::string_view name);

/// Tensors are converted and compared in slices of this many elements, to avoid another full copy.
constexpr std::int64_t kSliceElements = std::int64_t{1} << 20U;

/// Converts fp32 values and passes the bytes to `sink`, slice by slice. Throws InputError if a value overflows the
/// dtype.
void encode_tensor(const std::string& name, const Tensor& values, const Dtype& dtype,
                   const std::function<void(std::span<const std::byte>)>& sink);

/// Returns flat fp32 values. `source` fills its span from an offset into the stored bytes.
Tensor decode_tensor(std::int64_t elements, const Dtype& dtype,
                     const std::function<void(std::int64_t, std::span<std::byte>)>& source);

}  // namespace trainyard
