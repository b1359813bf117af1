#pragma once

#include <functional>

#include "ops/attention.h"
#include "ops/kernels/kernels.h"

namespace trainyard {

/// Runs each of `kernels` on seeded tensors of this type and device, and the plain ones on the processor in fp32.
/// Throws std::runtime_error, naming the first that differs by more than rounding.
void try_kernels(const Kernels& kernels, const at::TensorOptions& options);

/// The same for causal attention, forward and backward, over two samples of 128 tokens with the heads of `like`.
void try_attention(const std::function<Tensor(const Tensor& heads, const SampleBounds&)>& attend, const Tensor& like,
                   std::int64_t kv_heads);

}  // namespace trainyard
