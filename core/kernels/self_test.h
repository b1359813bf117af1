#pragma once

#include <functional>

#include "kernels/attention.h"
#include "kernels/kernels.h"

namespace trainyard {

/// Runs each of `kernels` on seeded tensors of this type and device, and the plain ones on the CPU in fp32.
/// Throws std::runtime_error, naming the first that differs by more than rounding.
void try_kernels(const Kernels& kernels, const at::TensorOptions& options);

/// The same for matmuls: with a result of the operands' type, and added to one in fp32.
void try_matmuls(const at::TensorOptions& options);

struct AttentionCase {
  std::vector<std::int64_t> lengths;
  std::int64_t window = 0;
};

using Attend =
    std::function<Tensor(const Tensor& heads, std::int64_t kv_heads, const SampleBounds&, std::int64_t window)>;

/// The same for attention, forward and backward, with the head width and the queries to a key that `like` has.
void try_attention(const Attend& attend, const Tensor& like, std::int64_t kv_heads,
                   const std::vector<AttentionCase>& cases);

}  // namespace trainyard
