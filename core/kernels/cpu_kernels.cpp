#include "kernels/cpu_kernels.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "kernels/cpu_rows.h"
#include "kernels/cpu_threads.h"

namespace trainyard {
namespace {

using rows::Index;

/// Calls `use` with the row kernels for this type of element.
template <typename Use>
void with_rows_of(at::ScalarType type, const Use& use) {
  if (type == at::kFloat) return use(rows::Of<rows::Fp32>());
  if (type == at::kBFloat16) return use(rows::Of<rows::Bf16>());
  TORCH_CHECK(type == at::kHalf);
  use(rows::Of<rows::Fp16>());
}

/// The rows of a tensor, as plain memory. It copies a tensor whose elements are not in order, so outputs must be.
template <typename Bits>
class RowsOf {
 public:
  explicit RowsOf(const Tensor& tensor)
      : tensor_(tensor.contiguous()), first_(static_cast<Bits*>(tensor_.data_ptr())), width_(tensor_.size(-1)) {}

  Bits* operator[](Index row) const { return first_ + row * width_; }

 private:
  Tensor tensor_;
  Bits* first_;
  Index width_;
};

class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(VectorUnit unit) : unit_(unit) {}

  [[nodiscard]] Normalized rms_norm(const Tensor& x, const Tensor& update, const Tensor& gain,
                                    double eps) const override {
    const bool adds = update.defined();
    const Index width = x.size(1);
    Normalized result{at::empty(x.sizes(), x.options()), at::empty({x.size(0), 1}, at::kFloat),
                      adds ? at::empty(x.sizes(), x.options()) : x.contiguous()};
    with_rows_of(x.scalar_type(), [&]<typename Of>(Of) {
      using Rows = RowsOf<typename Of::Bits>;
      const Rows inputs(x);
      const Rows updates(adds ? update : x);
      const Rows sums(result.input);
      const Rows gains(gain);
      const Rows outputs(result.output);
      const RowsOf<float> inverses(result.inverse_rms);
      for_each_on(unit_, x.size(0), width, [&](Index row) {
        if (adds) Of::add(inputs[row], updates[row], sums[row], width);
        *inverses[row] = Of::rms_norm(sums[row], gains[0], outputs[row], width, static_cast<float>(eps));
      });
    });
    return result;
  }

  [[nodiscard]] Tensor rms_norm_backward(const Tensor& dy, const Tensor& bypass, const Normalized& forward,
                                         const Tensor& gain, const Tensor& gain_gradient) const override {
    // The gain's gradient is summed in bands of rows, which are the same for any number of threads.
    constexpr Index kBand = 32;
    const Index height = dy.size(0);
    const Index width = dy.size(1);
    const Tensor parts = at::zeros({(height + kBand - 1) / kBand, width}, at::kFloat);
    const bool adds = bypass.defined();
    Tensor dx = at::empty(dy.sizes(), dy.options());
    with_rows_of(dy.scalar_type(), [&]<typename Of>(Of) {
      using Rows = RowsOf<typename Of::Bits>;
      const Rows gradients(dy);
      const Rows bypasses(adds ? bypass : at::zeros({width}, dy.options()));
      const Rows inputs(forward.input);
      const Rows gains(gain);
      const Rows outputs(dx);
      const RowsOf<float> inverses(forward.inverse_rms);
      const RowsOf<float> bands(parts);
      for_each_on(unit_, parts.size(0), kBand * width, [&](Index band) {
        for (Index row = band * kBand; row < std::min(height, (band + 1) * kBand); ++row) {
          Of::rms_norm_backward(gradients[row], bypasses[adds ? row : 0], inputs[row], gains[0], *inverses[row],
                                outputs[row], bands[band], width);
        }
      });
    });
    if (gain_gradient.defined()) gain_gradient.add_(parts.sum(0));
    return dx;
  }

  [[nodiscard]] Tensor swiglu(const Tensor& x) const override {
    const Index width = x.size(1) / 2;
    Tensor y = at::empty({x.size(0), width}, x.options());
    with_rows_of(x.scalar_type(), [&]<typename Of>(Of) {
      const RowsOf<typename Of::Bits> inputs(x);
      const RowsOf<typename Of::Bits> outputs(y);
      for_each_on(unit_, x.size(0), 2 * width, [&](Index row) { Of::swiglu(inputs[row], outputs[row], width); });
    });
    return y;
  }

  [[nodiscard]] Tensor swiglu_backward(const Tensor& dy, const Tensor& x) const override {
    const Index width = dy.size(1);
    Tensor dx = at::empty(x.sizes(), x.options());
    with_rows_of(x.scalar_type(), [&]<typename Of>(Of) {
      using Rows = RowsOf<typename Of::Bits>;
      const Rows gradients(dy);
      const Rows inputs(x);
      const Rows outputs(dx);
      for_each_on(unit_, x.size(0), 2 * width,
                  [&](Index row) { Of::swiglu_backward(gradients[row], inputs[row], outputs[row], width); });
    });
    return dx;
  }

  [[nodiscard]] Tensor turn(const Tensor& x, std::int64_t turned_heads, const Rotation& rotation,
                            int direction) const override {
    const Index heads = x.size(1);
    const Index width = x.size(2);
    Tensor y = at::empty(x.sizes(), x.options());
    with_rows_of(x.scalar_type(), [&]<typename Of>(Of) {
      using Rows = RowsOf<typename Of::Bits>;
      const Rows inputs(x);
      const Rows cosines(rotation.cos);
      const Rows sines(rotation.sin);
      const Rows outputs(y);
      for_each_on(unit_, x.size(0), heads * width, [&](Index token) {
        Index head = token * heads;
        for (; head < token * heads + turned_heads; ++head) {
          Of::turn(inputs[head], cosines[token], sines[token], outputs[head], width / 2, static_cast<float>(direction));
        }
        std::copy_n(inputs[head], (heads - turned_heads) * width, outputs[head]);
      });
    });
    return y;
  }

  [[nodiscard]] SoftmaxLoss softmax_loss(const Tensor& logits, const Tensor& targets,
                                         std::optional<double> gradient_scale) const override {
    const Index height = logits.size(0);
    const Index width = logits.size(1);
    const auto [lowest, highest] = targets.aminmax();
    TORCH_CHECK_INDEX(lowest.item<Index>() >= 0 && highest.item<Index>() < width, "A target is not in the vocabulary.");
    const Tensor buffer = logits.to(at::kFloat).contiguous();
    SoftmaxLoss result{at::empty({height}, at::kFloat), at::empty({height}, at::kBool),
                       gradient_scale ? buffer : Tensor()};
    const RowsOf<float> values(buffer);
    const RowsOf<Index> wanted(targets);
    auto* const losses = result.losses.data_ptr<float>();
    auto* const hits = result.hits.data_ptr<bool>();
    const auto scale = static_cast<float>(gradient_scale.value_or(0));
    for_each_on(unit_, height, width, [&](Index row) {
      const rows::RowLoss one =
          rows::softmax_loss(values[row], width, wanted[0][row], gradient_scale ? &scale : nullptr);
      losses[row] = one.loss;
      hits[row] = one.hit;
    });
    return result;
  }

  [[nodiscard]] Tensor dequantize(const Tensor& blocks, at::ScalarType type) const override {
    Tensor values = at::empty({blocks.size(0), kNf4Elements}, type);
    with_rows_of(type, [&]<typename Of>(Of) {
      const RowsOf<std::uint32_t> words(blocks);
      const RowsOf<typename Of::Bits> outputs(values);
      for_each_on(unit_, blocks.size(0), kNf4Elements,
                  [&](Index block) { Of::dequantize(words[block], outputs[block]); });
    });
    return values;
  }

  [[nodiscard]] Tensor drop(const Tensor& x, const Dropout& dropout) const override {
    const auto width = static_cast<int>(x.size(1));
    const element::DropoutFactors with = dropout.factors();
    Tensor y = at::empty(x.sizes(), x.options());
    with_rows_of(x.scalar_type(), [&]<typename Of>(Of) {
      const RowsOf<typename Of::Bits> inputs(x);
      const RowsOf<typename Of::Bits> outputs(y);
      const RowsOf<std::uint32_t> keys(dropout.token_keys);
      for_each_on(unit_, x.size(0), width,
                  [&](Index row) { Of::drop(inputs[row], outputs[row], width, keys[0][row], with); });
    });
    return y;
  }

  void adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const override {
    if (buffers.mean.scalar_type() == at::kFloat) {
      adam_with<float>(buffers, factors);
    } else {
      adam_with<std::uint16_t>(buffers, factors);
    }
  }

 private:
  template <typename Moment>
  void adam_with(const AdamBuffers& buffers, const element::AdamFactors& factors) const {
    // New weights are rounded while they are still in the cache.
    constexpr Index kStretch = 2048;
    const Index elements = buffers.master.numel();
    auto* const master = buffers.master.data_ptr<float>();
    const auto* const gradient = buffers.gradient.data_ptr<float>();
    auto* const mean = static_cast<Moment*>(buffers.mean.data_ptr());
    auto* const square = static_cast<Moment*>(buffers.square.data_ptr());
    const at::ScalarType type = buffers.rounded.defined() ? buffers.rounded.scalar_type() : at::kFloat;
    auto* const rounded = type == at::kFloat ? nullptr : static_cast<std::uint16_t*>(buffers.rounded.data_ptr());
    for_each_on(unit_, (elements + kStretch - 1) / kStretch, kStretch, [&](Index stretch) {
      const Index first = stretch * kStretch;
      const auto count = static_cast<int>(std::min(elements - first, Index{kStretch}));
      element::AdamFactors with = factors;
      with.noise_key += static_cast<unsigned>(first);
      rows::adam(master + first, gradient + first, mean + first, square + first, count, with);
      if (type == at::kBFloat16) rows::Of<rows::Bf16>::round(master + first, rounded + first, count);
      if (type == at::kHalf) rows::Of<rows::Fp16>::round(master + first, rounded + first, count);
    });
  }

  VectorUnit unit_;
};

}  // namespace

std::unique_ptr<Kernels> make_cpu_kernels(VectorUnit unit) { return std::make_unique<CpuKernels>(unit); }

}  // namespace trainyard
