#pragma once

#include <utility>
#include <vector>

#include "kernels/attention_pass.h"

// Attention from batched matmuls, for what LibTorch's kernels lack: a cap on the scores. It holds the scores of only
// one band of queries at a time, so memory is linear in length.

namespace trainyard {

/// Each is [tokens, heads, head_dim].
struct Qkv {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

Qkv split_qkv(const Tensor& qkv, std::int64_t num_kv_heads);

/// The scores of consecutive queries and consecutive keys.
struct ScoreBand {
  Tensor scores;  ///< q·k in fp32: [num_kv_heads, queries, query heads per KV head, keys].
  Tensor seen;    ///< int32, [queries, 2]: the first key that each query attends to, and the one after its last.
  int first_key = 0;
  float scale = 1;
  float softcap = 0;
  Tensor logsumexp;  ///< fp32, [queries, num_heads].
};

/// The steps between the matmuls. This class is the reference implementation, in ATen. Results have the scores' shape.
class BandSoftmax {
 public:
  virtual ~BandSoftmax() = default;

  /// Returns the probabilities, and writes the log-sum-exp. May overwrite the scores.
  [[nodiscard]] virtual Tensor forward(const ScoreBand& band, at::ScalarType dtype) const;
  /// Returns the probabilities and the gradient of q·k. `delta` is softmax_delta(). May overwrite the scores and
  /// `d_probabilities`, which is fp32.
  [[nodiscard]] virtual std::pair<Tensor, Tensor> backward(const ScoreBand& band, const Tensor& d_probabilities,
                                                           const Tensor& delta, at::ScalarType dtype) const;
};

const BandSoftmax& reference_band_softmax();

/// `lengths` are those of the packed samples' queries. A single sample may have more keys, which precede its queries.
/// 16-bit tensors must be on a GPU. `softmax` must outlive the backward pass.
AttentionPass blockwise_attention(const Qkv& qkv, const std::vector<std::int64_t>& lengths,
                                  const AttentionOptions& options, const BandSoftmax& softmax);

}  // namespace trainyard
