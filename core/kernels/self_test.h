#pragma once

#include <functional>

#include <compare>
#include <utility>
#include <vector>
#include "kernels/attention.h"
#include "kernels/kernels.h"

// Start-up checks of fast kernels against their reference implementations.

namespace trainyard {

/// Each result has the name of the kernel that made it.
using KernelResults = std::vector<std::pair<const char*, Tensor>>;

/// Throws std::runtime_error, naming the first result that differs by more than a few roundings to `dtype`.
void compare_with_reference(const KernelResults& actual, const KernelResults& expected, at::ScalarType dtype);

/// Runs `kernels` on seeded tensors of this dtype and device, and the reference implementation on the CPU in fp32.
/// Throws std::runtime_error, naming the first kernel that differs by more than rounding.
void self_test_kernels(const Kernels& kernels, const at::TensorOptions& options);

/// The same for matmuls, both with a result in the operands' dtype and accumulating into fp32.
void self_test_matmuls(const at::TensorOptions& options);

/// The options that decide which attention kernels can run, and what their self-tests cover.
struct AttentionFeatures {
  bool is_capped = false;
  bool has_sinks = false;

  static AttentionFeatures of(const AttentionOptions& options) {
    return {options.softcap > 0, options.sinks.defined()};
  }
  auto operator<=>(const AttentionFeatures&) const = default;
};

struct AttentionCase {
  std::vector<std::int64_t> lengths;
  std::int64_t window = 0;
};

using AttentionFunction =
    std::function<Tensor(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds&, const AttentionOptions&)>;

/// The same for attention, forward and backward, with the head_dim and GQA ratio of `qkv_like`.
void self_test_attention(const AttentionFunction& attend, const Tensor& qkv_like, std::int64_t num_kv_heads,
                         const std::vector<AttentionCase>& cases, const AttentionFeatures& features = {});

using CachedAttentionFunction =
    std::function<Tensor(const Tensor& qkv, const Tensor& cache, const CacheIndex&, const AttentionOptions&)>;

/// The same for attention over a KV cache: prefill and decoding, with and without a sliding window.
void self_test_cached_attention(const CachedAttentionFunction& attend, const Tensor& qkv_like,
                                std::int64_t num_kv_heads, const AttentionFeatures& features);

}  // namespace trainyard
