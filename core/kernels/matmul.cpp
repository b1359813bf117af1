#include "kernels/matmul.h"

#include <ATen/Parallel.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/stopwatch.h"
#include "kernels/cpu_gemm.h"

namespace trainyard {
namespace {

/// LibTorch takes a result of one row for a bias, and then gives cuBLASLt the row stride of `a` unchecked. That of a
/// transposed column is 1, which cuBLASLt rejects.
Tensor with_valid_row_stride(const Tensor& a) {
  return a.size(0) == 1 && a.stride(0) < a.size(1) ? a.squeeze(0).contiguous().unsqueeze(0) : a;
}

void cublas_gemm(Tensor out, const Tensor& left, const Tensor& b, double scale, bool accumulate) {
  const Tensor a = with_valid_row_stride(left);
  if (out.scalar_type() != a.scalar_type()) {
    at::addmm_out(out, out, a, b, at::kFloat, accumulate ? 1 : 0, scale);
  } else if (accumulate || scale != 1) {
    out.addmm_(a, b, accumulate ? 1 : 0, scale);
  } else {
    at::mm_out(out, a, b);
  }
}

/// cuBLAS rounds after each product, so the extras go first, while nothing larger can swamp them.
void gpu_gemm(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options) {
  std::int64_t written = options.accumulate ? out.size(1) : 0;
  const auto zero_up_to = [&](std::int64_t end) {
    if (written < end) out.slice(1, std::exchange(written, end), end).zero_();
  };
  for (const Product& extra : options.extras) {
    const std::int64_t end = extra.first_column + extra.b.size(1);
    const bool overlaps = extra.first_column < written;
    zero_up_to(overlaps ? end : extra.first_column);
    cublas_gemm(out.slice(1, extra.first_column, end), extra.a, extra.b, options.scale, overlaps);
    written = std::max(written, end);
  }
  if (written > 0) zero_up_to(out.size(1));
  cublas_gemm(out, a, b, options.scale, written > 0);
}

}  // namespace

void gemm(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options) {
  count_matmul_flops(a, b.size(1));
  for (const Product& extra : options.extras) count_matmul_flops(extra.a, extra.b.size(1));
  if (backend_of(out).is_gpu) {
    gpu_gemm(out, a, b, options);
  } else {
    cpu_gemm(out, a, b, options, widest_vector_unit());
  }
}

Tensor matmul_rounded(const Tensor& a, const Tensor& b, double scale) {
  Tensor out = at::empty({a.size(0), b.size(1)}, a.options());
  gemm(out, a, b, {.scale = scale});
  return out;
}

Tensor matmul_fp32(const Tensor& a, const Tensor& b) {
  Tensor out = at::empty({a.size(0), b.size(1)}, a.options().dtype(at::kFloat));
  gemm(out, a, b);
  return out;
}

double& total_flops() {
  static double flops = 0;
  return flops;
}

void count_matmul_flops(const Tensor& a, std::int64_t columns) {
  std::atomic_ref(total_flops()) += 2 * static_cast<double>(a.numel() * columns);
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
