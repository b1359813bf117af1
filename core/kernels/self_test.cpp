#include "kernels/self_test.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "kernels/autograd.h"
#include "kernels/matmul.h"
#include "kernels/nf4.h"
#include "kernels/reference_attention.h"

namespace trainyard {
namespace {

using Results = std::vector<std::pair<const char*, Tensor>>;

/// Every kernel's results on inputs that `type` holds exactly. The sizes fill no warp or block evenly.
Results exercise(const Kernels& kernels, at::ScalarType type, const at::TensorOptions& options) {
  constexpr std::int64_t kRows = 37;
  const at::Generator generator = at::detail::createCPUGenerator(1);
  const auto draw = [&](at::IntArrayRef shape) { return at::randn(shape, generator).to(type); };
  const auto random = [&](at::IntArrayRef shape) { return draw(shape).to(options); };
  Results results;

  // One warp a row, several, and more rows than the threads take at once.
  for (const auto& [rows, width] : {std::pair{kRows, 72}, {kRows, 840}, {4133, 16}}) {
    const Tensor x = random({rows, width});
    const Tensor gain = random({width});
    const Tensor gain_gradient = draw({width}).to(at::kFloat).to(options.device());
    for (const Tensor& added : {Tensor(), random({rows, width})}) {
      const Normalized forward = kernels.rms_norm(x, added, gain, 0.1);
      for (const Tensor& result : {forward.output, forward.input}) results.emplace_back("rms_norm", result);
      results.emplace_back("rms_norm_backward",
                           kernels.rms_norm_backward(random({rows, width}), added, forward, gain, gain_gradient));
    }
    results.emplace_back("rms_norm_backward", gain_gradient);
  }

  const Tensor gated = random({kRows, 176});
  results.emplace_back("swiglu", kernels.swiglu(gated));
  results.emplace_back("swiglu_backward", kernels.swiglu_backward(random({kRows, 88}), gated));

  const Rotation rotation{random({kRows, 1, 24}), random({kRows, 1, 24})};
  for (const int direction : {1, -1}) {
    results.emplace_back("turn", kernels.turn(random({kRows, 7, 48}), 5, rotation, direction));
  }

  constexpr std::int64_t kColumns = 9003;
  const Tensor logits = draw({kRows, kColumns + 5}).mul_(4);
  const Tensor row_numbers = at::arange(kRows);
  const Tensor targets = at::where(row_numbers % 2 == 0, logits.narrow(1, 0, kColumns).argmax(1), row_numbers * 250);
  const SoftmaxLoss loss =
      kernels.softmax_loss(logits.to(options).narrow(1, 0, kColumns), targets.to(options.device()), 3);
  for (const Tensor& result : {loss.losses, loss.hits, loss.gradient}) results.emplace_back("softmax_loss", result);

  const Tensor blocks = quantize_nf4(draw({kRows, 192})).to(options.device());
  results.emplace_back("dequantize", kernels.dequantize(blocks, c10::typeMetaToScalarType(options.dtype())));

  const Tensor token_keys = at::arange(kRows, at::kInt).mul_(-7919).to(options.device());
  results.emplace_back("drop", kernels.drop(random({kRows, 88}), {token_keys, 0x87654321, 0.3}));

  for (const at::ScalarType moments : {at::kFloat, at::kBFloat16}) {
    // A tensor's part of a shard begins anywhere.
    const auto flat = [&](at::ScalarType element) { return draw({5004}).to(options.device(), element).slice(0, 1); };
    AdamBuffers buffers{flat(at::kFloat), flat(at::kFloat), flat(moments), flat(moments).abs_()};
    if (options.dtype() != at::kFloat) buffers.rounded = at::empty({5003}, options);
    kernels.adam(buffers, {0.5F, 0.1F, 0.9F, 0.2F, 0.3F, 0.7F, 1.5F, 0.25F, 0.05F, 0xfffff000});
    const Tensor weights = buffers.rounded.defined() ? buffers.rounded : buffers.master;
    for (const Tensor& result : {weights, buffers.master, buffers.mean, buffers.square})
      results.emplace_back("adam", result);
  }
  return results;
}

/// Of the largest value: a few roundings.
double tolerance(at::ScalarType type) {
  if (type == at::kFloat) return 1e-5;
  return type == at::kHalf ? 0x1p-9 : 0x1p-6;
}

/// One rounding may go the other way in a result that even the plain kernels keep in bf16.
double stored_tolerance(const Tensor& result) { return result.scalar_type() == at::kBFloat16 ? 0x1p-7 : 0; }

void compare(const Results& actual, const Results& expected, double allowed) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Tensor right = expected[i].second.to(at::kFloat);
    const Tensor gaps = actual[i].second.cpu().to(at::kFloat) - right;
    const double difference = gaps.abs().max().item<double>() / right.abs().max().item<double>();
    if (difference <= std::max(allowed, stored_tolerance(expected[i].second))) continue;
    if (!std::isfinite(difference))
      throw std::runtime_error(fmt::format("{} differs: it gives NaN or infinity.", expected[i].first));
    throw std::runtime_error(
        fmt::format("{} differs from the reference on the CPU by {:.1e}.", expected[i].first, difference));
  }
}

}  // namespace

void try_kernels(const Kernels& kernels, const at::TensorOptions& options) {
  if (!backend_of(options.device()).holds_values) return;
  const at::ScalarType type = c10::typeMetaToScalarType(options.dtype());
  compare(exercise(kernels, type, options), exercise(Kernels(), type, at::kFloat), tolerance(type));
}

void try_matmuls(const at::TensorOptions& options) {
  if (!backend_of(options.device()).holds_values) return;
  const at::ScalarType type = c10::typeMetaToScalarType(options.dtype());
  const at::Generator generator = at::detail::createCPUGenerator(1);
  const Tensor a = at::randn({200, 264}, generator).to(type);
  const Tensor b = at::randn({264, 136}, generator).to(type);
  const Tensor expected = a.to(at::kFloat).mm(b.to(at::kFloat));
  const Tensor sum = expected.to(options.device(), at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  add_product(sum, a.to(options), b.to(options));
  compare({{"A matmul", product(a.to(options), b.to(options))}, {"A matmul", sum}},
          {{"A matmul", expected}, {"A matmul", expected * 2}}, tolerance(type));
}

void try_attention(const Attend& attend, const Tensor& like, std::int64_t kv_heads,
                   const std::vector<AttentionCase>& cases) {
  if (!backend_of(like).holds_values) return;
  // Two groups of heads show all that more would.
  const std::int64_t groups = std::min<std::int64_t>(kv_heads, 2);
  const std::int64_t query_heads = (like.size(1) / kv_heads - 2) * groups;
  const c10::AutoGradMode with_gradients(true);
  const at::Generator generator = at::detail::createCPUGenerator(1);
  for (const AttentionCase& one : cases) {
    const std::int64_t tokens = std::reduce(one.lengths.begin(), one.lengths.end());
    const auto draw = [&](std::int64_t heads) {
      return at::randn({tokens, heads, like.size(2)}, generator).to(like.scalar_type());
    };
    const Tensor x = draw(query_heads + 2 * groups);
    const Tensor dy = draw(query_heads);
    const auto results_of = [&](const Attend& contender, const at::TensorOptions& options) {
      const Tensor heads = x.to(options).detach().requires_grad_();
      const Tensor output = contender(heads, groups, SampleBounds::of(one.lengths, heads.device()), one.window);
      run_backward({output}, {dy.to(options)});
      return Results{{"attention", output.detach()}, {"attention_backward", heads.grad()}};
    };
    // In fp32 the GPU's kernel makes each product of three in TF32.
    compare(results_of(attend, like.options()), results_of(attend_sample_by_sample, at::kFloat),
            std::max(tolerance(like.scalar_type()), 1e-4));
  }
}

}  // namespace trainyard
