#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>

#include "kernels/experts.h"
#include "kernels/mxfp4.h"
#include "kernels/nf4.h"
#include "kernels/self_test.h"

namespace trainyard {
namespace {

constexpr std::int64_t kExperts = 4;
constexpr std::int64_t kTokens = 131;
constexpr std::int64_t kRows = 2 * kTokens;

/// Runs every kernel on seeded inputs that `dtype` represents exactly.
class KernelRuns {
 public:
  KernelRuns(const ExpertKernels& kernels, at::ScalarType dtype, const at::TensorOptions& options)
      : kernels_(kernels), dtype_(dtype), options_(options) {
    // Expert 0 has more than a tile of rows, expert 1 none, and expert 3 a few.
    const Tensor tokens = at::arange(kTokens);
    const Tensor chosen = at::stack({(tokens % 50 == 0) + 2, tokens * 0}, 1);
    routing_ = kernels.route(chosen.to(options.device()), kExperts);
  }

  KernelResults all() && {
    // Widths that are whole packs and span several tiles, and widths that are not.
    for (const auto& [lines, width] : {std::pair{136, 40}, {32, 22}}) {
      const StackedMatrices plain = StackedMatrices::of(random({kExperts, lines, width}));
      const Tensor nf4 = quantize_nf4(draw({kExperts, lines, width}));
      const std::int64_t groups = 2 * nf4.size(0);
      const Tensor mxfp4 = pack_mxfp4(at::randint(256, {groups, 16}, generator_, at::kByte),
                                      at::randint(124, 128, {groups}, generator_, at::kByte));
      const auto stacked = [&](const Tensor& blocks, BlockFormat format) {
        return StackedMatrices{blocks.view({kExperts, -1, kNf4Words}).to(options_.device()), plain.width, format};
      };
      run_matmul(plain, lines, width);
      run_matmul(plain.t(), width, lines);
      run_matmul(stacked(nf4, BlockFormat::kNf4).t(), width, lines);
      run_matmul(stacked(mxfp4, BlockFormat::kMxfp4), lines, width);
      run_weight_gradient(lines, width);
      run_weight_gradient(width, lines);
      run_activation(width, {.alpha = 1.5F, .cubic = 0.1F});
      run_activation(width, {.alpha = 1.7F, .offset = 1, .limit = 1.25F, .alternates = true});
      results_.emplace_back("combine_experts", kernels_.combine(random({kRows, width}), routing_));
    }
    return std::move(results_);
  }

 private:
  Tensor draw(at::IntArrayRef shape) { return at::randn(shape, generator_).to(dtype_); }
  Tensor random(at::IntArrayRef shape) { return draw(shape).to(options_); }
  Tensor random_fp32(at::IntArrayRef shape) { return draw(shape).to(options_.dtype(at::kFloat)); }

  /// With an fp32 adapter and a bias beside the matrix.
  void run_matmul(const StackedMatrices& matrices, std::int64_t depth, std::int64_t columns) {
    const Tensor x = random({kRows, depth});
    const Tensor low_rank = random({kRows, 8});
    const Tensor factors = random({kRows, 1});
    const StackedMatrices adapter = StackedMatrices::of(random_fp32({kExperts, columns, 8})).t();
    const StackedMatrices bias = StackedMatrices::of(random({kExperts, 1, columns}));
    const Tensor out = at::empty({kRows, columns}, options_);
    const Tensor narrow = at::empty({kRows, 8}, options_);
    kernels_.for_each_group(routing_, [&](const ExpertGroup& group) {
      kernels_.matmul(
          group, group.rows_of(out),
          {{group.rows_of(x), matrices}, {group.rows_of(low_rank), adapter}, {group.rows_of(factors), bias}}, 0.5);
      if (!matrices.format) kernels_.matmul(group, group.rows_of(narrow), {{group.rows_of(out), adapter.t()}}, 1);
    });
    results_.emplace_back("grouped_matmul", out);
    if (!matrices.format) results_.emplace_back("grouped_matmul", narrow);
  }

  void run_weight_gradient(std::int64_t height, std::int64_t width) {
    const Tensor a = random({kRows, height});
    const Tensor b = random({kRows, width});
    const Tensor gradient = random_fp32({kExperts, height, width}).mul_(8);
    kernels_.for_each_group(routing_, [&](const ExpertGroup& group) {
      kernels_.add_weight_gradient(group, gradient, group.rows_of(a), group.rows_of(b));
    });
    results_.emplace_back("grouped_weight_gradient", gradient);
  }

  void run_activation(std::int64_t size, const Gating& gating) {
    constexpr std::int64_t kFewRows = 11;
    const Tensor gate_up = random({kFewRows, 14 * size});
    const Tensor hidden = random({kFewRows, 7 * size});
    const Tensor weights = random_fp32({kFewRows});
    const Tensor d_weights = random_fp32({kFewRows});
    results_.emplace_back("activate_experts", kernels_.activate(gate_up, weights, gating));
    kernels_.activate_backward(hidden, gate_up, weights, d_weights, gating);
    for (const Tensor& result : {hidden, gate_up, d_weights})
      results_.emplace_back("activate_experts_backward", result);
  }

  const ExpertKernels& kernels_;
  at::ScalarType dtype_;
  at::TensorOptions options_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  Routing routing_;
  KernelResults results_;
};

}  // namespace

void self_test_expert_kernels(const ExpertKernels& kernels, const at::TensorOptions& options) {
  if (!backend_of(options.device()).holds_values) return;
  const at::ScalarType dtype = c10::typeMetaToScalarType(options.dtype());
  const ExpertKernels reference;
  compare_with_reference(KernelRuns(kernels, dtype, options).all(), KernelRuns(reference, dtype, at::kFloat).all(),
                         dtype);
}

}  // namespace trainyard
