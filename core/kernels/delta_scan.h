#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "device/device.h"

// The gated delta rule in chunks, as batched matmuls over all samples, heads and chunks. Only the state passes from one
// chunk to the next, which takes one launch for each chunk of the longest sample.

namespace trainyard {

/// The recurrence's inputs, or their gradients: fp32, and [tokens, heads, features].
struct DeltaOperands {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor beta;  ///< One feature.
  Tensor g;     ///< One feature: the logarithm of the decay.
};

/// Cuts samples into chunks, and orders those in steps: every sample's first chunk, then every second chunk, and so on.
/// Within a step the longest samples come first, so those that continue are a prefix of it.
struct ChunkOrder {
  static constexpr std::int64_t kTokens = 64;

  std::vector<std::int64_t> step_sizes;
  Tensor tokens;    ///< The token at each place of each chunk. Padding repeats the sample's last token.
  Tensor is_token;  ///< [chunks, 1, kTokens, 1]: 1, or 0 for padding.
  Tensor places;    ///< The place of each token.
  // The next two index a list of one state per sample, followed by the state after each chunk.
  Tensor before;  ///< The state before each chunk.
  Tensor last;    ///< The state after each sample.

  Tensor next;  ///< The chunk that continues each chunk, or the number of chunks if there is none.

  ChunkOrder(std::span<const std::int64_t> lengths, at::Device device);
};

/// With the state S before a chunk, and γ the decay since then, the chunk's tokens write the rows of
/// U = (I + β·mixing)⁻¹·β·(V - γ·K·S) to the state, and its output is γ·Q·S + attention·U.
class DeltaScan {
 public:
  /// `states`, if it is defined, is [samples, value heads, key_dim, value_dim]. The samples start from it, and their
  /// final states overwrite it.
  DeltaScan(DeltaOperands operands, std::span<const std::int64_t> lengths, const Tensor& states = {});

  /// Returns [tokens, value heads, value_dim].
  [[nodiscard]] Tensor output() const;
  /// Assumes that the final states have no gradient. It frees the tensors as it goes.
  [[nodiscard]] DeltaOperands backward(Tensor d_output) &&;

 private:
  /// Returns [chunks·value heads, kTokens, features]. Key heads are repeated.
  [[nodiscard]] Tensor to_chunks(const Tensor& x) const;
  /// Takes [chunks, heads, kTokens, features].
  [[nodiscard]] Tensor to_tokens(const Tensor& x) const;
  [[nodiscard]] Tensor by_chunk(const Tensor& x) const { return x.unflatten(0, {-1, heads_}); }
  [[nodiscard]] Tensor without_padding(const Tensor& x) const { return by_chunk(x).mul_(order_.is_token).view_as(x); }
  [[nodiscard]] Tensor decay_to_end() const { return decay_.slice(1, -1).mT(); }

  void pass_states_forward(const Tensor& states);
  /// Returns the gradient of the state after each chunk. `d_updates` is what the outputs give to U.
  [[nodiscard]] Tensor pass_states_backward(const Tensor& d_output, const Tensor& d_updates);

  ChunkOrder order_;
  std::int64_t heads_;
  std::int64_t key_heads_;
  Tensor q_;
  Tensor k_;
  Tensor v_;
  Tensor beta_;
  Tensor gamma_;
  Tensor decay_;        ///< From token j to token i, and 0 above the diagonal.
  Tensor mixing_;       ///< decay·K·Kᵀ, below the diagonal.
  Tensor attention_;    ///< decay·Q·Kᵀ
  Tensor inverse_;      ///< (I + β·mixing)⁻¹
  Tensor erased_;       ///< U is its value for a zero state, minus this times S.
  Tensor updates_;      ///< U
  Tensor transitions_;  ///< The state after a chunk is its value for a zero state, plus this times S.
  Tensor states_;       ///< S
};

/// One token of each sequence. Updates `states`, which is [sequences, value heads, key_dim, value_dim].
Tensor delta_step(const DeltaOperands& operands, const Tensor& states);

}  // namespace trainyard
