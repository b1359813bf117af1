#include "kernels/gpu_kernels.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <algorithm>

#include <map>
#include "base/nf4_layout.h"
#include "device/nvrtc.h"
#include "kernels/nf4.h"

namespace trainyard {
namespace {

constexpr std::int64_t kLanes = 8;
constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kDefaultThreads = 256;
constexpr std::int64_t kMaxThreads = 1024;

std::int64_t ceil_div(std::int64_t count, std::int64_t divisor) { return (count + divisor - 1) / divisor; }

bool is_aligned(const Tensor& x) { return reinterpret_cast<std::uintptr_t>(x.data_ptr()) % 16 == 0; }

/// Returns `x` contiguous and 16-byte aligned, copying only if needed.
Tensor aligned(const Tensor& x) {
  return x.is_contiguous() && is_aligned(x) ? x : x.clone(at::MemoryFormat::Contiguous);
}

Tensor aligned_if_defined(const Tensor& x) { return x.defined() ? aligned(x) : x; }

void* pointer_or_null(const Tensor& x) { return x.defined() ? x.data_ptr() : nullptr; }

int packs_in(std::int64_t elements) { return static_cast<int>(elements / kLanes); }

/// Whether every row of a matrix starts on a pack.
bool has_packed_rows(const Tensor& x) { return x.stride(1) == 1 && x.stride(0) % kLanes == 0 && is_aligned(x); }

Tensor with_packed_rows(const Tensor& x) { return has_packed_rows(x) ? x : x.clone(at::MemoryFormat::Contiguous); }

LaunchConfig one_thread_per(std::int64_t items) { return {ceil_div(items, kDefaultThreads), kDefaultThreads}; }

bool can_fuse_norm(const Tensor& x) { return x.size(1) % kLanes == 0 && x.size(1) <= kLanes * kMaxThreads; }

LaunchConfig norm_launch(const Tensor& x) {
  // Enough to fill a large GPU. It is the same on every GPU, so the weight's gradient is always summed in one order.
  constexpr std::int64_t kTotalThreads = std::int64_t{1} << 17;
  const std::int64_t threads = ceil_div(packs_in(x.size(1)), kWarp) * kWarp;
  const std::int64_t rows = std::max<std::int64_t>(1, kDefaultThreads / threads);
  return {std::min(ceil_div(x.size(0), rows), kTotalThreads / (threads * rows)), threads, rows};
}

class GpuKernels final : public Kernels {
 public:
  explicit GpuKernels(at::ScalarType dtype) : module_(gpu_module(dtype)) {}

  [[nodiscard]] RmsNormResult rms_norm(const Tensor& x, const Tensor& branch, const NormWeight& weight,
                                       double eps) const override {
    if (!can_fuse_norm(x)) return Kernels::rms_norm(x, branch, weight, eps);
    const Tensor input = aligned(x);
    RmsNormResult result{at::empty_like(input), at::empty({x.size(0), 1}, x.options().dtype(at::kFloat)),
                         branch.defined() ? at::empty_like(input) : input};
    module_.run("rms_norm", norm_launch(x), input.data_ptr(), pointer_or_null(aligned_if_defined(branch)),
                pointer_or_null(weight.value), result.input.data_ptr(), result.output.data_ptr(),
                result.inverse_rms.data_ptr(), x.size(0), packs_in(x.size(1)), static_cast<float>(eps),
                weight.adds_one);
    return result;
  }

  [[nodiscard]] Tensor rms_norm_backward(const Tensor& dy, const Tensor& d_residual, const RmsNormResult& forward,
                                         const NormWeight& weight, const Tensor& weight_gradient) const override {
    const Tensor& x = forward.input;
    if (!can_fuse_norm(x)) return Kernels::rms_norm_backward(dy, d_residual, forward, weight, weight_gradient);
    const LaunchConfig launch = norm_launch(x);
    Tensor dx = at::empty_like(x);
    const bool trained = weight_gradient.defined();
    const Tensor parts =
        trained ? at::empty({launch.blocks * launch.rows, x.size(1)}, weight_gradient.options()) : Tensor();
    module_.run("rms_norm_backward", launch, aligned(dy).data_ptr(), pointer_or_null(aligned_if_defined(d_residual)),
                x.data_ptr(), forward.inverse_rms.data_ptr(), pointer_or_null(weight.value), dx.data_ptr(),
                pointer_or_null(parts), x.size(0), packs_in(x.size(1)), weight.adds_one);
    if (trained) weight_gradient.add_(parts.sum(0));
    return dx;
  }

  [[nodiscard]] Tensor glu(const Tensor& gate, const Tensor& up, Gate function) const override {
    if (gate.size(1) % kLanes != 0) return Kernels::glu(gate, up, function);
    const GluPair in{with_packed_rows(gate), with_packed_rows(up)};
    Tensor y = at::empty(gate.sizes(), gate.options());
    module_.run("glu", one_thread_per(y.numel() / kLanes), in.gate.data_ptr(), in.up.data_ptr(), y.data_ptr(),
                y.size(0), packs_in(y.size(1)), packs_in(in.gate.stride(0)), packs_in(in.up.stride(0)), function);
    return y;
  }

  void glu_backward(const Tensor& dy, const GluPair& inputs, Gate function, const GluPair& gradients) const override {
    const auto& [d_gate, d_up] = gradients;
    if (dy.size(1) % kLanes != 0 || !has_packed_rows(d_gate) || !has_packed_rows(d_up) ||
        d_gate.stride(0) != d_up.stride(0)) {
      Kernels::glu_backward(dy, inputs, function, gradients);
      return;
    }
    const GluPair in{with_packed_rows(inputs.gate), with_packed_rows(inputs.up)};
    module_.run("glu_backward", one_thread_per(dy.numel() / kLanes), aligned(dy).data_ptr(), in.gate.data_ptr(),
                in.up.data_ptr(), d_gate.data_ptr(), d_up.data_ptr(), dy.size(0), packs_in(dy.size(1)),
                packs_in(in.gate.stride(0)), packs_in(in.up.stride(0)), packs_in(d_up.stride(0)), function);
  }

  [[nodiscard]] Tensor rope(const Tensor& x, std::int64_t num_rope_heads, const RopeCosSin& cos_sin,
                            int direction) const override {
    const std::int64_t pairs = cos_sin.cos.size(2);
    if (x.size(2) % (2 * kLanes) != 0 || pairs % kLanes != 0)
      return Kernels::rope(x, num_rope_heads, cos_sin, direction);
    Tensor y = at::empty(x.sizes(), x.options());
    module_.run("rope", one_thread_per(x.numel() / (2 * kLanes)), aligned(x).data_ptr(),
                aligned(cos_sin.cos).data_ptr(), aligned(cos_sin.sin).data_ptr(), y.data_ptr(), x.size(0),
                static_cast<int>(x.size(1)), static_cast<int>(num_rope_heads), packs_in(x.size(2) / 2), packs_in(pairs),
                static_cast<float>(direction));
    return y;
  }

  [[nodiscard]] SoftmaxLoss softmax_loss(const Tensor& logits, const Tensor& targets, double softcap,
                                         std::optional<double> gradient_scale, at::ScalarType dtype) const override {
    if (!has_packed_rows(logits)) return Kernels::softmax_loss(logits, targets, softcap, gradient_scale, dtype);
    const std::int64_t rows = logits.size(0);
    SoftmaxLoss result{at::empty({rows}, logits.options().dtype(at::kFloat)),
                       at::empty({rows}, logits.options().dtype(at::kBool)), gradient_scale ? logits : Tensor()};
    module_.run("softmax_loss", {rows, kMaxThreads}, logits.data_ptr(), targets.contiguous().data_ptr(),
                result.losses.data_ptr(), result.correct.data_ptr(), static_cast<int>(logits.size(1)),
                logits.stride(0) / kLanes, static_cast<float>(softcap), gradient_scale.has_value(),
                static_cast<float>(gradient_scale.value_or(0)));
    return result;
  }

  [[nodiscard]] Tensor dequantize(const Tensor& blocks, at::ScalarType dtype) const override {
    Tensor values = at::empty({blocks.size(0), kNf4Elements}, blocks.options().dtype(dtype));
    const std::int64_t packs = values.numel() / kLanes;
    module_.run("dequantize", one_thread_per(packs), blocks.contiguous().data_ptr(), values.data_ptr(), packs,
                kNf4Levels);
    return values;
  }

  [[nodiscard]] Tensor apply_dropout(const Tensor& x, const Dropout& dropout) const override {
    if (x.size(1) % kLanes != 0) return Kernels::apply_dropout(x, dropout);
    Tensor y = at::empty(x.sizes(), x.options());
    module_.run("dropout", one_thread_per(x.numel() / kLanes), aligned(x).data_ptr(),
                dropout.token_keys.contiguous().data_ptr(), y.data_ptr(), x.size(0), packs_in(x.size(1)),
                dropout.factors());
    return y;
  }

  void adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const override {
    const std::int64_t elements = buffers.master.numel();
    module_.run(buffers.exp_avg.scalar_type() == at::kFloat ? "adam_fp32" : "adam_bf16", one_thread_per(elements),
                buffers.master.data_ptr(), buffers.gradient.data_ptr(), buffers.exp_avg.data_ptr(),
                buffers.exp_avg_sq.data_ptr(), pointer_or_null(buffers.rounded), elements, factors);
  }

 private:
  const GpuModule& module_;
};

}  // namespace

std::vector<std::string> gpu_definitions(at::ScalarType dtype) {
  if (dtype == at::kFloat) return {};
  return {dtype == at::kBFloat16 ? "ELEMENT_BF16=1" : "ELEMENT_FP16=1"};
}

const GpuModule& gpu_module(at::ScalarType dtype) {
  // A process has one GPU, and computes on one thread.
  static std::map<at::ScalarType, GpuModule> modules;
  const auto found = modules.find(dtype);
  if (found != modules.end()) return found->second;
  return modules.try_emplace(dtype, gpu_source(), gpu_definitions(dtype)).first->second;
}

std::unique_ptr<Kernels> compile_gpu_kernels(at::ScalarType dtype) { return std::make_unique<GpuKernels>(dtype); }

}  // namespace trainyard
