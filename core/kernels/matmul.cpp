#include "kernels/matmul.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "system/cpu_features.h"

namespace trainyard {
namespace {

/// LibTorch's fp32 matmul uses MKL, which on AMD's AVX-512 CPUs reaches 60% of oneDNN's FLOP/s.
bool should_use_onednn(const Tensor& a, const Tensor& b) {
  // Below these sizes, building a kernel for the shape costs more than it saves.
  constexpr std::int64_t kMinRows = 64;
  constexpr std::int64_t kMinElements = 1 << 18;
  return a.is_cpu() && a.size(0) >= kMinRows && b.numel() >= kMinElements && a.is_contiguous() &&
         cpu_is_amd_with_avx512() && at::hasMKLDNN();
}

Tensor onednn_matmul(const Tensor& a, const Tensor& b) {
  static const c10::OperatorHandle kLinear =
      c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_linear_pointwise", "");
  torch::jit::Stack stack = {a, b.t(), c10::IValue(), "none", c10::List<std::optional<at::Scalar>>(), ""};
  kLinear.callBoxed(stack);
  return stack.front().toTensor();
}

void count_flops(const Tensor& a, const Tensor& b) { total_flops() += 2 * static_cast<double>(a.numel() * b.size(1)); }

Tensor uncounted_matmul_fp32(const Tensor& a, const Tensor& b) {
  if (backend_of(a).has_mixed_matmul && a.scalar_type() != at::kFloat) return at::mm(a, b, at::kFloat);
  return should_use_onednn(a, b) ? onednn_matmul(a.to(at::kFloat), b.to(at::kFloat))
                                 : at::mm(a.to(at::kFloat), b.to(at::kFloat));
}

}  // namespace

Tensor matmul_rounded(const Tensor& a, const Tensor& b) {
  count_flops(a, b);
  return a.scalar_type() != at::kFloat && has_native_matmul(a) ? at::mm(a, b)
                                                               : uncounted_matmul_fp32(a, b).to(a.scalar_type());
}

Tensor matmul_fp32(const Tensor& a, const Tensor& b) {
  count_flops(a, b);
  return uncounted_matmul_fp32(a, b);
}

void matmul_into(Tensor& result, const Tensor& a, const Tensor& b) {
  count_flops(a, b);
  if (has_native_matmul(a)) {
    at::mm_out(result, a, b);
  } else {
    result.copy_(uncounted_matmul_fp32(a, b));
  }
}

void add_matmul(const Tensor& sum, const Tensor& a, const Tensor& b, double scale) {
  count_flops(a, b);
  if (sum.scalar_type() == a.scalar_type() && has_native_matmul(a)) {
    sum.addmm_(a, b, 1, scale);
  } else if (backend_of(sum).has_mixed_matmul) {
    Tensor out = sum;
    at::addmm_out(out, sum, a, b, at::kFloat, 1, scale);
  } else if (sum.scalar_type() == at::kFloat) {
    sum.addmm_(a.to(at::kFloat), b.to(at::kFloat), 1, scale);
  } else {
    sum.add_(uncounted_matmul_fp32(a, b), scale);
  }
}

double& total_flops() {
  static double flops = 0;
  return flops;
}

double measure_peak_flops(const at::TensorOptions& operands) try {
  const at::Device device = operands.device();
  if (backend_of(device).is_simulated) return 0;
  const bool on_gpu = backend_of(device).is_gpu;
  const std::int64_t side = on_gpu ? 4096 : 1024;
  const std::int64_t rows = on_gpu ? side : std::int64_t{512} * at::get_num_threads();
  // A GPU multiplies constant matrices faster than real ones, because they draw less power.
  const auto operand = [&](std::int64_t height) {
    const Tensor values = at::empty({height, side}, operands);
    return on_gpu ? values.normal_() : values.fill_(1);
  };
  const Tensor a = operand(rows);
  const Tensor b = operand(side);
  double best = 0;
  for (int round = 0; round < 4; ++round) {
    synchronize(device);
    const double before = total_flops();
    const auto start = Clock::now();
    for (int i = 0; i < (on_gpu ? 8 : 1); ++i) matmul_rounded(a, b);
    synchronize(device);
    best = std::max(best, (total_flops() - before) / seconds_since(start));
  }
  return best;
} catch (const c10::OutOfMemoryError&) {
  return 0;
}

}  // namespace trainyard
