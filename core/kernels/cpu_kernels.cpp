#include "kernels/cpu_kernels.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "kernels/cpu_rows.h"
#include "kernels/cpu_threads.h"

namespace trainyard {
namespace {

using cpu::Index;

/// Calls `use` with the row kernels for a dtype.
template <typename Use>
void with_row_kernels(at::ScalarType dtype, const Use& use) {
  cpu::dispatch_dtype(dtype, [&]<typename Type>(Type) { use(cpu::RowKernels<Type>()); });
}

/// Calls `use` with a gate's function as a constant, so that each function has its own loop.
template <typename Use>
void with_constant(Gate function, const Use& use) {
  if (function == Gate::kSilu) {
    use(std::integral_constant<Gate, Gate::kSilu>());
  } else if (function == Gate::kGeluTanh) {
    use(std::integral_constant<Gate, Gate::kGeluTanh>());
  } else {
    use(std::integral_constant<Gate, Gate::kSigmoid>());
  }
}

/// Raw pointers to a tensor's rows. Unless it is contiguous or a range of a matrix's columns, the tensor is copied, and
/// so cannot be an output.
template <typename Bits>
class RowsOf {
 public:
  explicit RowsOf(const Tensor& tensor)
      : tensor_(tensor.dim() == 2 && tensor.stride(1) == 1 ? tensor : tensor.contiguous()),
        first_(static_cast<Bits*>(tensor_.data_ptr())),
        stride_(tensor_.dim() == 2 ? tensor_.stride(0) : tensor_.size(-1)) {}

  Bits* operator[](Index row) const { return first_ + row * stride_; }

 private:
  Tensor tensor_;
  Bits* first_;
  Index stride_;
};

Tensor value_or_zeros(const NormWeight& weight, const Tensor& x) {
  return weight.value.defined() ? weight.value : at::zeros({x.size(1)}, x.options());
}

class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(VectorUnit unit) : unit_(unit) {}

  [[nodiscard]] RmsNormResult rms_norm(const Tensor& x, const Tensor& branch, const NormWeight& weight,
                                       double eps) const override {
    const bool adds = branch.defined();
    const Index width = x.size(1);
    RmsNormResult result{at::empty(x.sizes(), x.options()), at::empty({x.size(0), 1}, at::kFloat),
                         adds ? at::empty(x.sizes(), x.options()) : x.contiguous()};
    with_row_kernels(x.scalar_type(), [&]<typename RowKernels>(RowKernels) {
      using Rows = RowsOf<typename RowKernels::Bits>;
      const Rows inputs(x);
      const Rows branches(adds ? branch : x);
      const Rows sums(result.input);
      const Rows weights(value_or_zeros(weight, x));
      const Rows outputs(result.output);
      const RowsOf<float> inverses(result.inverse_rms);
      for_each_on(unit_, x.size(0), width, [&](Index row) {
        if (adds) RowKernels::add(inputs[row], branches[row], sums[row], width);
        *inverses[row] =
            RowKernels::rms_norm(sums[row], weights[0], weight.adds_one, outputs[row], width, static_cast<float>(eps));
      });
    });
    return result;
  }

  [[nodiscard]] Tensor rms_norm_backward(const Tensor& dy, const Tensor& d_residual, const RmsNormResult& forward,
                                         const NormWeight& weight, const Tensor& weight_gradient) const override {
    // The weight's gradient is summed in fixed bands of rows, so it does not depend on the number of threads.
    constexpr Index kBand = 32;
    const Index height = dy.size(0);
    const Index width = dy.size(1);
    const Tensor parts = at::zeros({(height + kBand - 1) / kBand, width}, at::kFloat);
    const bool adds = d_residual.defined();
    Tensor dx = at::empty(dy.sizes(), dy.options());
    with_row_kernels(dy.scalar_type(), [&]<typename RowKernels>(RowKernels) {
      using Rows = RowsOf<typename RowKernels::Bits>;
      const Rows gradients(dy);
      const Rows d_residuals(adds ? d_residual : at::zeros({width}, dy.options()));
      const Rows inputs(forward.input);
      const Rows weights(value_or_zeros(weight, dy));
      const Rows outputs(dx);
      const RowsOf<float> inverses(forward.inverse_rms);
      const RowsOf<float> bands(parts);
      for_each_on(unit_, parts.size(0), kBand * width, [&](Index band) {
        for (Index row = band * kBand; row < std::min(height, (band + 1) * kBand); ++row) {
          RowKernels::rms_norm_backward(gradients[row], d_residuals[adds ? row : 0], inputs[row], weights[0],
                                        weight.adds_one, *inverses[row], outputs[row], bands[band], width);
        }
      });
    });
    if (weight_gradient.defined()) weight_gradient.add_(parts.sum(0));
    return dx;
  }

  [[nodiscard]] Tensor glu(const Tensor& gate, const Tensor& up, Gate function) const override {
    const Index width = gate.size(1);
    Tensor y = at::empty(gate.sizes(), gate.options());
    with_row_kernels(y.scalar_type(), [&]<typename RowKernels>(RowKernels) {
      using Rows = RowsOf<typename RowKernels::Bits>;
      const Rows gates(gate);
      const Rows ups(up);
      const Rows outputs(y);
      with_constant(function, [&]<typename Function>(Function) {
        for_each_on(unit_, y.size(0), 2 * width, [&](Index row) {
          RowKernels::template glu<Function::value>(gates[row], ups[row], outputs[row], width);
        });
      });
    });
    return y;
  }

  void glu_backward(const Tensor& dy, const GluPair& inputs, Gate function, const GluPair& gradients) const override {
    const Index width = dy.size(1);
    with_row_kernels(dy.scalar_type(), [&]<typename RowKernels>(RowKernels) {
      using Rows = RowsOf<typename RowKernels::Bits>;
      const Rows d_outputs(dy);
      const Rows gates(inputs.gate);
      const Rows ups(inputs.up);
      const Rows d_gates(gradients.gate);
      const Rows d_ups(gradients.up);
      with_constant(function, [&]<typename Function>(Function) {
        for_each_on(unit_, dy.size(0), 2 * width, [&](Index row) {
          RowKernels::template glu_backward<Function::value>(d_outputs[row], gates[row], ups[row], d_gates[row],
                                                             d_ups[row], width);
        });
      });
    });
  }

  [[nodiscard]] Tensor rope(const Tensor& x, std::int64_t num_rope_heads, const RopeCosSin& cos_sin,
                            int direction) const override {
    const Index heads = x.size(1);
    const Index width = x.size(2);
    const Index pairs = cos_sin.cos.size(2);
    Tensor y = at::empty(x.sizes(), x.options());
    with_row_kernels(x.scalar_type(), [&]<typename RowKernels>(RowKernels) {
      using Rows = RowsOf<typename RowKernels::Bits>;
      const Rows inputs(x);
      const Rows cosines(cos_sin.cos);
      const Rows sines(cos_sin.sin);
      const Rows outputs(y);
      for_each_on(unit_, x.size(0), heads * width, [&](Index token) {
        Index head = token * heads;
        for (; head < token * heads + num_rope_heads; ++head) {
          RowKernels::rope(inputs[head], cosines[token], sines[token], outputs[head], pairs,
                           static_cast<float>(direction));
          std::copy_n(inputs[head] + 2 * pairs, width - 2 * pairs, outputs[head] + 2 * pairs);
        }
        std::copy_n(inputs[head], (heads - num_rope_heads) * width, outputs[head]);
      });
    });
    return y;
  }

  [[nodiscard]] SoftmaxLoss softmax_loss(const Tensor& logits, const Tensor& targets, double softcap,
                                         std::optional<double> gradient_scale, at::ScalarType dtype) const override {
    const Index height = logits.size(0);
    const Index width = logits.size(1);
    const auto [lowest, highest] = targets.aminmax();
    TORCH_CHECK_INDEX(lowest.item<Index>() >= 0 && highest.item<Index>() < width, "A target is not in the vocabulary.");
    const Tensor buffer = logits.to(at::kFloat);
    TORCH_CHECK(buffer.stride(1) == 1);
    SoftmaxLoss result{at::empty({height}, at::kFloat), at::empty({height}, at::kBool),
                       gradient_scale ? buffer.view(dtype).slice(1, 0, width) : Tensor()};
    const cpu::View<cpu::Fp32> values{buffer.data_ptr<float>(), buffer.stride(0)};
    const RowsOf<Index> target_ids(targets);
    auto* const losses = result.losses.data_ptr<float>();
    auto* const correct = result.correct.data_ptr<bool>();
    const auto scale = static_cast<float>(gradient_scale.value_or(0));
    const float* const factor = gradient_scale ? &scale : nullptr;
    const auto cap = static_cast<float>(softcap);
    cpu::dispatch_dtype(dtype, [&]<typename Type>(Type) {
      for_each_on(unit_, height, width, [&](Index row) {
        const Index target = target_ids[0][row];
        const cpu::RowLoss row_loss = cap > 0 ? cpu::softmax_loss<Type, true>(values[row], width, target, cap, factor)
                                              : cpu::softmax_loss<Type, false>(values[row], width, target, 0, factor);
        losses[row] = row_loss.loss;
        correct[row] = row_loss.is_correct;
      });
    });
    return result;
  }

  [[nodiscard]] Tensor dequantize(const Tensor& blocks, at::ScalarType dtype) const override {
    Tensor values = at::empty({blocks.size(0), kNf4Elements}, dtype);
    with_row_kernels(dtype, [&]<typename RowKernels>(RowKernels) {
      const RowsOf<std::uint32_t> words(blocks);
      const RowsOf<typename RowKernels::Bits> outputs(values);
      for_each_on(unit_, blocks.size(0), kNf4Elements,
                  [&](Index block) { RowKernels::dequantize(words[block], outputs[block]); });
    });
    return values;
  }

  [[nodiscard]] Tensor apply_dropout(const Tensor& x, const Dropout& dropout) const override {
    const auto width = static_cast<int>(x.size(1));
    const element::DropoutFactors factors = dropout.factors();
    Tensor y = at::empty(x.sizes(), x.options());
    with_row_kernels(x.scalar_type(), [&]<typename RowKernels>(RowKernels) {
      const RowsOf<typename RowKernels::Bits> inputs(x);
      const RowsOf<typename RowKernels::Bits> outputs(y);
      const RowsOf<std::uint32_t> keys(dropout.token_keys);
      for_each_on(unit_, x.size(0), width, [&](Index row) {
        RowKernels::apply_dropout(inputs[row], outputs[row], width, keys[0][row], factors);
      });
    });
    return y;
  }

  void adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const override {
    if (buffers.exp_avg.scalar_type() == at::kFloat) {
      adam_with<float>(buffers, factors);
    } else {
      adam_with<std::uint16_t>(buffers, factors);
    }
  }

 private:
  template <typename Moment>
  void adam_with(const AdamBuffers& buffers, const element::AdamFactors& factors) const {
    // Works in blocks, so that new weights are rounded while they are still in the cache.
    constexpr Index kBlock = 2048;
    const Index elements = buffers.master.numel();
    auto* const master = buffers.master.data_ptr<float>();
    const auto* const gradient = buffers.gradient.data_ptr<float>();
    auto* const exp_avg = static_cast<Moment*>(buffers.exp_avg.data_ptr());
    auto* const exp_avg_sq = static_cast<Moment*>(buffers.exp_avg_sq.data_ptr());
    const at::ScalarType dtype = buffers.rounded.defined() ? buffers.rounded.scalar_type() : at::kFloat;
    auto* const rounded = dtype == at::kFloat ? nullptr : static_cast<std::uint16_t*>(buffers.rounded.data_ptr());
    for_each_on(unit_, (elements + kBlock - 1) / kBlock, kBlock, [&](Index block) {
      const Index first = block * kBlock;
      const auto count = static_cast<int>(std::min(elements - first, Index{kBlock}));
      element::AdamFactors block_factors = factors;
      block_factors.noise_key += static_cast<unsigned>(first);
      cpu::adam(master + first, gradient + first, exp_avg + first, exp_avg_sq + first, count, block_factors);
      if (dtype == at::kBFloat16) cpu::RowKernels<cpu::Bf16>::round(master + first, rounded + first, count);
      if (dtype == at::kHalf) cpu::RowKernels<cpu::Fp16>::round(master + first, rounded + first, count);
    });
  }

  VectorUnit unit_;
};

}  // namespace

std::unique_ptr<Kernels> make_cpu_kernels(VectorUnit unit) { return std::make_unique<CpuKernels>(unit); }

}  // namespace trainyard
