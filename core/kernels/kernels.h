#pragma once

#include <cstdint>
#include <optional>

#include "device/device.h"
#include "kernels/element_maths.h"

namespace trainyard {

/// The cosines and sines of each token's rotary angles, [tokens, 1, head width / 2].
struct Rotation {
  Tensor cos;
  Tensor sin;
};

struct Normalized {
  Tensor output;
  Tensor inverse_rms;  ///< fp32, [rows, 1].
  Tensor input;        ///< With the update added.
};

/// Whether an element stays depends only on its token's key, the site and its column. So it is the same in any packing,
/// on any device, and in the backward pass, and no mask is ever kept.
struct Dropout {
  Tensor token_keys;  ///< int32. Undefined for no dropout.
  std::uint32_t site = 0;
  double probability = 0;

  [[nodiscard]] bool is_on() const { return probability > 0 && token_keys.defined(); }
  [[nodiscard]] element::DropoutFactors factors() const;
};

/// Flat, and equally long.
struct AdamBuffers {
  Tensor master;    ///< fp32.
  Tensor gradient;  ///< fp32.
  Tensor mean;      ///< fp32 or bf16.
  Tensor square;    ///< Of the mean's type.
  Tensor rounded;   ///< Takes the new master in 16 bits. Undefined where the master is computed with.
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

  /// Of `x`, plus `update` if that is defined.
  [[nodiscard]] virtual Normalized rms_norm(const Tensor& x, const Tensor& update, const Tensor& gain,
                                            double eps) const;
  /// Returns the gradient of the norm's input, plus `bypass` if that is defined. Adds the gain's to `gain_gradient`
  /// (fp32) if that is defined.
  [[nodiscard]] virtual Tensor rms_norm_backward(const Tensor& dy, const Tensor& bypass, const Normalized& forward,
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

  /// Of [tokens, width]. It is its own backward pass.
  [[nodiscard]] virtual Tensor drop(const Tensor& x, const Dropout& dropout) const;

  /// Unscales, clips, updates and rounds.
  virtual void adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const;
};

/// The fastest for this tensor's device and type. The first call for a GPU compiles and
/// tries them, and warns if it has to settle for the plain ones.
const Kernels& kernels_for(const Tensor& operand);

}  // namespace trainyard
