#pragma once

#include <cstdint>
#include <optional>

#include "device/device.h"
#include "kernels/element_maths.h"
#include "kernels/rope_cos_sin.h"

namespace trainyard {

using element::Gate;

/// RMSNorm multiplies by `value` after rounding to the dtype, as Llama does, or with `adds_one` by 1 + value in fp32,
/// as Gemma does. In that case `value` may be undefined, which counts as 0.
struct NormWeight {
  Tensor value;
  bool adds_one = false;
};

/// The operands of a gated linear unit, or their gradients. Each is [rows, width], and may be a range of columns.
struct GluPair {
  Tensor gate;
  Tensor up;

  static GluPair halves_of(const Tensor& gate_up);
};

struct RmsNormResult {
  Tensor output;
  Tensor inverse_rms;  ///< fp32, [rows, 1].
  Tensor input;        ///< After adding the branch.
};

/// Whether an element is kept depends only on its token's key, the site and its column. So the mask is the same in any
/// packing, on any device and in the backward pass, and is never stored.
struct Dropout {
  Tensor token_keys;  ///< int32. Undefined for no dropout.
  std::uint32_t site = 0;
  double probability = 0;

  [[nodiscard]] bool is_on() const { return probability > 0 && token_keys.defined(); }
  [[nodiscard]] element::DropoutFactors factors() const;
};

/// Flat tensors of equal length.
struct AdamBuffers {
  Tensor master;      ///< fp32.
  Tensor gradient;    ///< fp32.
  Tensor exp_avg;     ///< fp32 or bf16.
  Tensor exp_avg_sq;  ///< The same dtype as exp_avg.
  Tensor rounded;     ///< Receives the new master weights in 16 bits. Undefined in fp32 training.
};

struct SoftmaxLoss {
  Tensor losses;    ///< fp32, one per row.
  Tensor correct;   ///< Whether each row's argmax is its target.
  Tensor gradient;  ///< Defined only with a gradient scale.
};

/// The memory-bound operations between the matmuls, outside autograd. This class is the reference implementation, in
/// ATen, for any device. Subclasses provide fused kernels, which are tested against it.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// Normalizes `x`, or x + branch if `branch` is defined.
  [[nodiscard]] virtual RmsNormResult rms_norm(const Tensor& x, const Tensor& branch, const NormWeight& weight,
                                               double eps) const;
  /// Returns the input's gradient, plus `d_residual` if that is defined. Accumulates into `weight_gradient` (fp32) if
  /// that is defined.
  [[nodiscard]] virtual Tensor rms_norm_backward(const Tensor& dy, const Tensor& d_residual,
                                                 const RmsNormResult& forward, const NormWeight& weight,
                                                 const Tensor& weight_gradient) const;

  [[nodiscard]] virtual Tensor glu(const Tensor& gate, const Tensor& up, Gate function) const;
  /// Overwrites `gradients`, whose columns must be adjacent.
  virtual void glu_backward(const Tensor& dy, const GluPair& inputs, Gate function, const GluPair& gradients) const;

  /// With n angles per token, it rotates the first 2n features of a head. `direction` is 1, or -1 for the backward
  /// pass.
  [[nodiscard]] virtual Tensor rope(const Tensor& x, std::int64_t num_rope_heads, const RopeCosSin& cos_sin,
                                    int direction) const;

  /// Softmax cross-entropy. May overwrite `logits`. The gradient is that of the summed loss times `gradient_scale`,
  /// in `dtype`, which is that of the model. The logits have that dtype or fp32. A `softcap` that is not 0 caps them
  /// first.
  [[nodiscard]] virtual SoftmaxLoss softmax_loss(const Tensor& logits, const Tensor& targets, double softcap,
                                                 std::optional<double> gradient_scale, at::ScalarType dtype) const;

  /// [blocks, words] of NF4 to [blocks, elements].
  [[nodiscard]] virtual Tensor dequantize(const Tensor& blocks, at::ScalarType dtype) const;

  /// Takes [tokens, features]. The backward pass is the same operation.
  [[nodiscard]] virtual Tensor apply_dropout(const Tensor& x, const Dropout& dropout) const;

  /// One Adam or AdamW step: unscales and clips the gradient, updates the weights and rounds them to 16 bits.
  virtual void adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const;
};

/// Returns the fastest kernels for this tensor's device and dtype. The first call for a GPU compiles and self-tests the
/// fused kernels, and falls back to the reference implementation with a warning if they fail.
const Kernels& kernels_for(const Tensor& operand);

}  // namespace trainyard
