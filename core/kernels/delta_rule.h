#pragma once

#include <cstdint>
#include <span>

#include "kernels/kv_cache.h"

// Everything between the projections of a Gated DeltaNet layer, outside autograd. For each value head and token:
//
//   q, k, v = SiLU(causal depthwise convolution), with q and k of length 1, and q then divided by √key_dim
//   β = sigmoid(b), and g = -exp(a_log)·softplus(a + dt_bias)
//   S ← exp(g)·S, and then S ← S + k·(β·(v - Sᵀk))ᵀ
//   y = norm·RMSNorm(Sᵀq)·SiLU(z)
//
// The state S and the convolution start from zero in each sample. The arithmetic is fp32, whatever the input's dtype.

namespace trainyard {

/// The constant under the square root that normalizes queries and keys.
constexpr float kDeltaRuleL2Eps = 1e-6F;

struct DeltaRuleShape {
  std::int64_t num_key_heads = 0;
  std::int64_t num_value_heads = 0;  ///< Each key head serves consecutive value heads.
  std::int64_t key_dim = 0;
  std::int64_t value_dim = 0;
  std::int64_t conv_width = 0;

  [[nodiscard]] std::int64_t group_size() const { return num_value_heads / num_key_heads; }
  [[nodiscard]] std::int64_t key_size() const { return num_key_heads * key_dim; }
  [[nodiscard]] std::int64_t value_size() const { return num_value_heads * value_dim; }
  [[nodiscard]] std::int64_t conv_channels() const { return 2 * key_size() + value_size(); }
  /// The input's column where b begins. The columns are q, k, v, z, b and a.
  [[nodiscard]] std::int64_t first_rate() const { return conv_channels() + value_size(); }
  /// A cached state is [num_value_heads, key_dim, value_dim], followed by the convolution's last inputs, which are
  /// [conv_width - 1, conv_channels].
  [[nodiscard]] std::int64_t state_elements() const { return key_dim * value_size(); }
};

/// The weights, or their fp32 gradients. A frozen weight's gradient is undefined.
struct DeltaRuleWeights {
  Tensor conv;     ///< [conv_channels, 1, conv_width]
  Tensor dt_bias;  ///< [num_value_heads], in fp32.
  Tensor a_log;    ///< [num_value_heads], in fp32.
  Tensor norm;     ///< [value_dim]
};

struct DeltaRuleInputs {
  DeltaRuleShape shape;
  double norm_eps = 0;
  DeltaRuleWeights weights;
  Tensor projected;  ///< Contiguous [tokens, first_rate + 2·num_value_heads].
};

struct DeltaRuleResult {
  Tensor output;  ///< [tokens, value_size]
  Tensor saved;   ///< What the backward pass needs besides the inputs. May be undefined.
};

/// This class is the reference implementation, in batched ATen operators, and is what a GPU runs. It never waits for
/// the device, and uses no atomics.
class DeltaRuleKernels {
 public:
  virtual ~DeltaRuleKernels() = default;

  [[nodiscard]] virtual DeltaRuleResult forward(const DeltaRuleInputs& inputs,
                                                std::span<const std::int64_t> lengths) const;
  /// Returns the gradient of `projected`, and accumulates into `gradients`.
  [[nodiscard]] virtual Tensor backward(const DeltaRuleInputs& inputs, std::span<const std::int64_t> lengths,
                                        const Tensor& saved, const Tensor& dy, const DeltaRuleWeights& gradients) const;
  /// Continues each sequence from its row of `states`, which is one layer of a KvCache, and updates that row.
  [[nodiscard]] virtual Tensor extend(const DeltaRuleInputs& inputs, std::span<const CachedSequence> sequences,
                                      const Tensor& states) const;
};

}  // namespace trainyard
