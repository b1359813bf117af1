#include "kernels/gpu_kernels.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <algorithm>

#include "base/nf4_layout.h"
#include "device/nvrtc.h"
#include "kernels/nf4.h"

namespace trainyard {
namespace {

constexpr std::int64_t kLanes = 8;
constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kUsualThreads = 256;
constexpr std::int64_t kMostThreads = 1024;

std::int64_t parts_of(std::int64_t whole, std::int64_t part) { return (whole + part - 1) / part; }

bool is_aligned(const Tensor& x) { return reinterpret_cast<std::uintptr_t>(x.data_ptr()) % 16 == 0; }

/// The same values in rows of whole, aligned packs. It copies only what is not so already.
Tensor packed(const Tensor& x) {
  return x.is_contiguous() && is_aligned(x) ? x : x.clone(at::MemoryFormat::Contiguous);
}

Tensor packed_if_any(const Tensor& x) { return x.defined() ? packed(x) : x; }

void* address_if_any(const Tensor& x) { return x.defined() ? x.data_ptr() : nullptr; }

int packs_in(std::int64_t elements) { return static_cast<int>(elements / kLanes); }

Launch thread_for_each(std::int64_t items) { return {parts_of(items, kUsualThreads), kUsualThreads}; }

bool suits_norm(const Tensor& x) { return x.size(1) % kLanes == 0 && x.size(1) <= kLanes * kMostThreads; }

Launch norm_launch(const Tensor& x) {
  // Enough to fill a large GPU. It is the same on all, so that the gain's gradient is summed in one order.
  constexpr std::int64_t kAllThreads = std::int64_t{1} << 17;
  const std::int64_t threads = parts_of(packs_in(x.size(1)), kWarp) * kWarp;
  const std::int64_t rows = std::max<std::int64_t>(1, kUsualThreads / threads);
  return {std::min(parts_of(x.size(0), rows), kAllThreads / (threads * rows)), threads, rows};
}

class GpuKernels final : public Kernels {
 public:
  explicit GpuKernels(at::ScalarType type) : code_(gpu_source(), gpu_definitions(type)) {}

  [[nodiscard]] Normalized rms_norm(const Tensor& x, const Tensor& update, const Tensor& gain,
                                    double eps) const override {
    if (!suits_norm(x)) return Kernels::rms_norm(x, update, gain, eps);
    const Tensor input = packed(x);
    Normalized result{at::empty_like(input), at::empty({x.size(0), 1}, x.options().dtype(at::kFloat)),
                      update.defined() ? at::empty_like(input) : input};
    code_.run("rms_norm", norm_launch(x), input.data_ptr(), address_if_any(packed_if_any(update)), gain.data_ptr(),
              result.input.data_ptr(), result.output.data_ptr(), result.inverse_rms.data_ptr(), x.size(0),
              packs_in(x.size(1)), static_cast<float>(eps));
    return result;
  }

  [[nodiscard]] Tensor rms_norm_backward(const Tensor& dy, const Tensor& bypass, const Normalized& forward,
                                         const Tensor& gain, const Tensor& gain_gradient) const override {
    const Tensor& x = forward.input;
    if (!suits_norm(x)) return Kernels::rms_norm_backward(dy, bypass, forward, gain, gain_gradient);
    const Launch launch = norm_launch(x);
    Tensor dx = at::empty_like(x);
    const bool trained = gain_gradient.defined();
    const Tensor parts =
        trained ? at::empty({launch.blocks * launch.rows, x.size(1)}, gain_gradient.options()) : Tensor();
    code_.run("rms_norm_backward", launch, packed(dy).data_ptr(), address_if_any(packed_if_any(bypass)), x.data_ptr(),
              forward.inverse_rms.data_ptr(), gain.data_ptr(), dx.data_ptr(), address_if_any(parts), x.size(0),
              packs_in(x.size(1)));
    if (trained) gain_gradient.add_(parts.sum(0));
    return dx;
  }

  [[nodiscard]] Tensor swiglu(const Tensor& x) const override {
    const std::int64_t width = x.size(1) / 2;
    if (width % kLanes != 0) return Kernels::swiglu(x);
    Tensor y = at::empty({x.size(0), width}, x.options());
    code_.run("swiglu", thread_for_each(y.numel() / kLanes), packed(x).data_ptr(), y.data_ptr(), x.size(0),
              packs_in(width));
    return y;
  }

  [[nodiscard]] Tensor swiglu_backward(const Tensor& dy, const Tensor& x) const override {
    if (dy.size(1) % kLanes != 0) return Kernels::swiglu_backward(dy, x);
    Tensor dx = at::empty(x.sizes(), x.options());
    code_.run("swiglu_backward", thread_for_each(dy.numel() / kLanes), packed(dy).data_ptr(), packed(x).data_ptr(),
              dx.data_ptr(), x.size(0), packs_in(dy.size(1)));
    return dx;
  }

  [[nodiscard]] Tensor turn(const Tensor& x, std::int64_t turned_heads, const Rotation& rotation,
                            int direction) const override {
    const std::int64_t half = x.size(2) / 2;
    if (half % kLanes != 0) return Kernels::turn(x, turned_heads, rotation, direction);
    Tensor y = at::empty(x.sizes(), x.options());
    code_.run("turn", thread_for_each(x.numel() / (2 * kLanes)), packed(x).data_ptr(), packed(rotation.cos).data_ptr(),
              packed(rotation.sin).data_ptr(), y.data_ptr(), x.size(0), static_cast<int>(x.size(1)),
              static_cast<int>(turned_heads), packs_in(half), static_cast<float>(direction));
    return y;
  }

  [[nodiscard]] SoftmaxLoss softmax_loss(const Tensor& logits, const Tensor& targets,
                                         std::optional<double> gradient_scale) const override {
    if (logits.stride(1) != 1 || logits.stride(0) % kLanes != 0 || !is_aligned(logits)) {
      return Kernels::softmax_loss(logits, targets, gradient_scale);
    }
    const std::int64_t rows = logits.size(0);
    SoftmaxLoss result{at::empty({rows}, logits.options().dtype(at::kFloat)),
                       at::empty({rows}, logits.options().dtype(at::kBool)), gradient_scale ? logits : Tensor()};
    code_.run("softmax_loss", {rows, kMostThreads}, logits.data_ptr(), targets.contiguous().data_ptr(),
              result.losses.data_ptr(), result.hits.data_ptr(), static_cast<int>(logits.size(1)),
              logits.stride(0) / kLanes, gradient_scale.has_value(), static_cast<float>(gradient_scale.value_or(0)));
    return result;
  }

  [[nodiscard]] Tensor dequantize(const Tensor& blocks, at::ScalarType type) const override {
    Tensor values = at::empty({blocks.size(0), kNf4Elements}, blocks.options().dtype(type));
    const std::int64_t packs = values.numel() / kLanes;
    code_.run("dequantize", thread_for_each(packs), blocks.contiguous().data_ptr(), values.data_ptr(), packs,
              kNf4Levels);
    return values;
  }

  [[nodiscard]] Tensor drop(const Tensor& x, const Dropout& dropout) const override {
    if (x.size(1) % kLanes != 0) return Kernels::drop(x, dropout);
    Tensor y = at::empty(x.sizes(), x.options());
    code_.run("dropout", thread_for_each(x.numel() / kLanes), packed(x).data_ptr(),
              dropout.token_keys.contiguous().data_ptr(), y.data_ptr(), x.size(0), packs_in(x.size(1)),
              dropout.factors());
    return y;
  }

  void adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const override {
    const std::int64_t elements = buffers.master.numel();
    code_.run(buffers.mean.scalar_type() == at::kFloat ? "adam_fp32" : "adam_bf16", thread_for_each(elements),
              buffers.master.data_ptr(), buffers.gradient.data_ptr(), buffers.mean.data_ptr(),
              buffers.square.data_ptr(), address_if_any(buffers.rounded), elements, factors);
  }

 private:
  GpuCode code_;
};

}  // namespace

std::vector<std::string> gpu_definitions(at::ScalarType type) {
  if (type == at::kFloat) return {};
  return {type == at::kBFloat16 ? "ELEMENT_BF16=1" : "ELEMENT_FP16=1"};
}

std::unique_ptr<Kernels> compile_gpu_kernels(at::ScalarType type) { return std::make_unique<GpuKernels>(type); }

}  // namespace trainyard
