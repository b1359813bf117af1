#pragma once

#include "kernels/attention.h"
#include "kernels/autograd.h"

// Adds sinks to any attention kernel that reports its log-sum-exp. A sink takes a share of a query's probability, and
// the keys keep the rest, in their old proportions.

namespace trainyard {

/// A kernel's forward pass without sinks, outside autograd.
struct AttentionPass {
  Tensor output;     ///< [tokens, num_heads, head_dim]
  Tensor logsumexp;  ///< fp32, [tokens, num_heads]. Only sinks need it.
  /// Returns the gradient of qkv. It must read `output` itself, which sinks change in place, and not a copy.
  BackwardFunction backward;
};

/// Returns the output with the sinks, if any, applied in place.
Tensor apply_sinks(const AttentionPass& pass, const Tensor& sinks);

/// The same, with the backward pass to `qkv` and `sinks`.
Tensor attach_backward(const AttentionPass& pass, const Tensor& qkv, const Tensor& sinks);

/// Returns dy·output for each token and head, in fp32.
Tensor softmax_delta(const Tensor& dy, const Tensor& output);

/// Turns the memory-efficient kernel's log-sum-exp, [samples, heads, padded length], into [rows, heads]. `offsets` are
/// the samples' cu_seqlens.
Tensor unpad_logsumexp(const Tensor& padded, const Tensor& offsets, std::int64_t rows);

}  // namespace trainyard
