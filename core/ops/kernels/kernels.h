#pragma once

#include <cstdint>
#include <optional>

#include "device/device.h"

namespace trainyard {

/// The cosines and sines of each token's rotary angles, [tokens, 1, head width / 2].
struct Rotation {
  Tensor cos;
  Tensor sin;
};

struct Normalized {
  Tensor output;
  Tensor inverse_rms;  ///< fp32, [rows, 1].
};

struct SoftmaxLoss {
  Tensor losses;    ///< fp32, one a row.
  Tensor hits;      ///< Whether each row's first largest logit is its target's.
  Tensor gradient;  ///< Where one was asked for.
};

/// The passes over memory that lie between the matrix products, outside autograd. This class writes them plainly in
/// ATen, for any device. A subclass fuses them, and is held to this one.
class Kernels {
 public:
  virtual ~Kernels() = default;

  [[nodiscard]] virtual Normalized rms_norm(const Tensor& x, const Tensor& gain, double eps) const;
  /// Returns the gradient of `x`, and adds the gain's to `gain_gradient` (fp32) if that is defined.
  [[nodiscard]] virtual Tensor rms_norm_backward(const Tensor& dy, const Tensor& x, const Tensor& inverse_rms,
                                                 const Tensor& gain, const Tensor& gain_gradient) const;

  [[nodiscard]] virtual Tensor swiglu(const Tensor& x) const;
  [[nodiscard]] virtual Tensor swiglu_backward(const Tensor& dy, const Tensor& x) const;

  /// `direction` is 1, or -1 for the backward pass.
  [[nodiscard]] virtual Tensor turn(const Tensor& x, std::int64_t turned_heads, const Rotation& rotation,
                                    int direction) const;

  /// Uses up `logits`. The gradient is that of the summed loss times `gradient_scale`.
  [[nodiscard]] virtual SoftmaxLoss softmax_loss(const Tensor& logits, const Tensor& targets,
                                                 std::optional<double> gradient_scale) const;

  /// [blocks, words] of NF4 to [blocks, elements].
  [[nodiscard]] virtual Tensor dequantize(const Tensor& blocks, at::ScalarType type) const;
};

/// The fastest for this tensor's device and type that have passed their trial. The first call for a card compiles and
/// tries them, and warns if it has to settle for the plain ones.
const Kernels& kernels_for(const Tensor& operand);

}  // namespace trainyard
