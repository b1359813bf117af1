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

/// Runs every kernel on inputs that `dtype` represents exactly. The sizes are not multiples of a warp or a block.
KernelResults run_all_kernels(const Kernels& kernels, at::ScalarType dtype, const at::TensorOptions& options) {
  constexpr std::int64_t kRows = 37;
  const at::Generator generator = at::detail::createCPUGenerator(1);
  const auto draw = [&](at::IntArrayRef shape) { return at::randn(shape, generator).to(dtype); };
  const auto random = [&](at::IntArrayRef shape) { return draw(shape).to(options); };
  KernelResults results;

  // Covers one warp per row, several warps per row, and more rows than one pass of the grid.
  for (const auto& [rows, width] : {std::pair{kRows, 72}, {kRows, 840}, {4133, 16}}) {
    const Tensor x = random({rows, width});
    const Tensor weight = random({width});
    const Tensor weight_gradient = draw({width}).to(at::kFloat).to(options.device());
    std::vector<std::pair<Tensor, NormWeight>> cases = {{{}, {weight}}, {random({rows, width}), {weight}}};
    if (width == 72) cases.insert(cases.end(), {{{}, {weight, true}}, {{}, {{}, true}}});
    for (const auto& [branch, factor] : cases) {
      const RmsNormResult forward = kernels.rms_norm(x, branch, factor, 0.1);
      for (const Tensor& result : {forward.output, forward.input}) results.emplace_back("rms_norm", result);
      results.emplace_back("rms_norm_backward",
                           kernels.rms_norm_backward(random({rows, width}), branch, forward, factor, weight_gradient));
    }
    results.emplace_back("rms_norm_backward", weight_gradient);
  }

  const GluPair gated{random({kRows, 88}), random({kRows, 104}).slice(1, 16)};
  for (const Gate function : {Gate::kSilu, Gate::kGeluTanh, Gate::kSigmoid}) {
    results.emplace_back("glu", kernels.glu(gated.gate, gated.up, function));
    const Tensor gradients = random({kRows, 176});
    kernels.glu_backward(random({kRows, 88}), gated, function, GluPair::halves_of(gradients));
    results.emplace_back("glu_backward", gradients);
  }

  for (const auto& [head_dim, direction] : {std::pair{48, 1}, {80, -1}}) {
    const RopeCosSin cos_sin{random({kRows, 1, 24}), random({kRows, 1, 24})};
    results.emplace_back("rope", kernels.rope(random({kRows, 7, head_dim}), 5, cos_sin, direction));
  }

  constexpr std::int64_t kColumns = 9003;
  for (const auto& [rows, softcap] : {std::pair{kRows, 0}, {3, 9}}) {
    const Tensor logits = draw({rows, kColumns + 5}).mul_(4);
    const Tensor row_numbers = at::arange(rows);
    const Tensor targets = at::where(row_numbers % 2 == 0, logits.narrow(1, 0, kColumns).argmax(1), row_numbers * 250);
    const SoftmaxLoss loss =
        kernels.softmax_loss(logits.to(options).narrow(1, 0, kColumns), targets.to(options.device()), softcap, 3,
                             c10::typeMetaToScalarType(options.dtype()));
    for (const Tensor& each : {loss.losses, loss.correct, loss.gradient}) results.emplace_back("softmax_loss", each);
  }

  const Tensor blocks = quantize_nf4(draw({kRows, 192})).to(options.device());
  results.emplace_back("dequantize", kernels.dequantize(blocks, c10::typeMetaToScalarType(options.dtype())));

  const Tensor token_keys = at::arange(kRows, at::kInt).mul_(-7919).to(options.device());
  results.emplace_back("dropout", kernels.apply_dropout(random({kRows, 88}), {token_keys, 0x87654321, 0.3}));

  for (const at::ScalarType moments : {at::kFloat, at::kBFloat16}) {
    // A tensor's part of a shard can start at any offset.
    const auto flat = [&](at::ScalarType element) { return draw({5004}).to(options.device(), element).slice(0, 1); };
    AdamBuffers buffers{flat(at::kFloat), flat(at::kFloat), flat(moments), flat(moments).abs_()};
    if (options.dtype() != at::kFloat) buffers.rounded = at::empty({5003}, options);
    kernels.adam(buffers, {0.5F, 0.1F, 0.9F, 0.2F, 0.3F, 0.7F, 1.5F, 0.25F, 0.05F, 0xfffff000});
    const Tensor weights = buffers.rounded.defined() ? buffers.rounded : buffers.master;
    for (const Tensor& result : {weights, buffers.master, buffers.exp_avg, buffers.exp_avg_sq})
      results.emplace_back("adam", result);
  }
  return results;
}

/// A few roundings, relative to the largest value.
double tolerance(at::ScalarType dtype) {
  if (dtype == at::kFloat) return 1e-5;
  return dtype == at::kHalf ? 0x1p-9 : 0x1p-6;
}

/// A result that even the reference implementation stores in bf16 may differ by one rounding.
double stored_tolerance(const Tensor& result) { return result.scalar_type() == at::kBFloat16 ? 0x1p-7 : 0; }

void compare(const KernelResults& actual, const KernelResults& expected, double allowed) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Tensor reference = expected[i].second.to(at::kFloat);
    const Tensor errors = actual[i].second.cpu().to(at::kFloat) - reference;
    const double difference = errors.abs().max().item<double>() / reference.abs().max().item<double>();
    if (difference <= std::max(allowed, stored_tolerance(expected[i].second))) continue;
    if (!std::isfinite(difference))
      throw std::runtime_error(fmt::format("{} differs: it gives NaN or infinity.", expected[i].first));
    throw std::runtime_error(
        fmt::format("{} differs from the reference on the CPU by {:.1e}.", expected[i].first, difference));
  }
}

/// The scale is not the default, and the cap and the sinks are of a size that matters.
AttentionOptions test_options(std::int64_t window, const AttentionFeatures& features, const Tensor& qkv,
                              std::int64_t num_heads) {
  AttentionOptions options{window, 0.8 / std::sqrt(qkv.size(2)), features.is_capped ? 1.5 : 0};
  if (features.has_sinks) options.sinks = at::arange(num_heads, at::kFloat).cos_().mul_(2).to(qkv.device());
  return options;
}

}  // namespace

void compare_with_reference(const KernelResults& actual, const KernelResults& expected, at::ScalarType dtype) {
  compare(actual, expected, tolerance(dtype));
}

void self_test_kernels(const Kernels& kernels, const at::TensorOptions& options) {
  if (!backend_of(options.device()).holds_values) return;
  const at::ScalarType dtype = c10::typeMetaToScalarType(options.dtype());
  compare(run_all_kernels(kernels, dtype, options), run_all_kernels(Kernels(), dtype, at::kFloat), tolerance(dtype));
}

void self_test_matmuls(const at::TensorOptions& options) {
  if (!backend_of(options.device()).holds_values) return;
  const at::ScalarType dtype = c10::typeMetaToScalarType(options.dtype());
  const at::Generator generator = at::detail::createCPUGenerator(1);
  const Tensor a = at::randn({200, 264}, generator).to(dtype);
  const Tensor b = at::randn({264, 136}, generator).to(dtype);
  const Tensor expected = a.to(at::kFloat).mm(b.to(at::kFloat));
  const Tensor sum = expected.to(options.device(), at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  gemm(sum, a.to(options), b.to(options), {.accumulate = true});
  compare({{"A matmul", matmul_rounded(a.to(options), b.to(options))}, {"A matmul", sum}},
          {{"A matmul", expected}, {"A matmul", expected * 2}}, tolerance(dtype));
}

void self_test_attention(const AttentionFunction& attend, const Tensor& qkv_like, std::int64_t num_kv_heads,
                         const std::vector<AttentionCase>& cases, const AttentionFeatures& features) {
  if (!backend_of(qkv_like).holds_values) return;
  // Two KV heads are enough to test GQA.
  const std::int64_t groups = std::min<std::int64_t>(num_kv_heads, 2);
  const std::int64_t query_heads = (qkv_like.size(1) / num_kv_heads - 2) * groups;
  const c10::AutoGradMode with_gradients(true);
  const at::Generator generator = at::detail::createCPUGenerator(1);
  for (const AttentionCase& test_case : cases) {
    const std::int64_t tokens = std::reduce(test_case.lengths.begin(), test_case.lengths.end());
    // With a mean of 0, the terms of a sink's gradient would cancel and leave mostly their rounding errors.
    const double mean = features.has_sinks ? 0.25 : 0;
    const auto draw = [&](std::int64_t heads) {
      return at::randn({tokens, heads, qkv_like.size(2)}, generator).add_(mean).to(qkv_like.scalar_type());
    };
    const Tensor x = draw(query_heads + 2 * groups);
    const Tensor dy = draw(query_heads);
    const auto results_of = [&](const AttentionFunction& implementation, const at::TensorOptions& options) {
      const Tensor qkv = x.to(options).detach().requires_grad_();
      const AttentionOptions scoring = test_options(test_case.window, features, qkv, query_heads);
      if (features.has_sinks) scoring.sinks.requires_grad_();
      const Tensor output = implementation(qkv, groups, SampleBounds::of(test_case.lengths, qkv.device()), scoring);
      run_backward({output}, {dy.to(options)});
      KernelResults results = {{"attention", output.detach()}, {"attention_backward", qkv.grad()}};
      if (features.has_sinks) results.emplace_back("The sinks' gradient", scoring.sinks.grad());
      return results;
    };
    // In fp32, the GPU's kernel emulates each matmul with three TF32 matmuls.
    compare(results_of(attend, qkv_like.options()), results_of(reference_attention, at::kFloat),
            std::max(tolerance(qkv_like.scalar_type()), 1e-4));
  }
}

void self_test_cached_attention(const CachedAttentionFunction& attend, const Tensor& qkv_like,
                                std::int64_t num_kv_heads, const AttentionFeatures& features) {
  if (!backend_of(qkv_like).holds_values) return;
  const std::int64_t groups = std::min<std::int64_t>(num_kv_heads, 2);
  const at::Generator generator = at::detail::createCPUGenerator(1);
  const auto draw = [&](std::int64_t first, std::int64_t second) {
    return at::randn({first, second, qkv_like.size(2)}, generator).to(qkv_like.scalar_type());
  };
  const Tensor stored = draw(2 * groups, 520);
  // The kernels take another path when every sequence has one new token.
  const std::vector<CachedSequence> mixed = {{410, 30, 65}, {0, 290, 1}, {300, 0, 37}};
  const std::vector<CachedSequence> decoding = {{410, 95, 1}, {0, 290, 1}, {300, 0, 1}};
  for (const auto& [sequences, window] : {std::pair(mixed, 0), {mixed, 20}, {decoding, 0}, {decoding, 20}}) {
    std::int64_t tokens = 0;
    for (const CachedSequence& sequence : sequences) tokens += sequence.count;
    const Tensor qkv = draw(tokens, qkv_like.size(1) / num_kv_heads * groups);
    const auto results_of = [&](const CachedAttentionFunction& implementation, const at::TensorOptions& options) {
      const Tensor cache = stored.to(options, /*non_blocking=*/false, /*copy=*/true);
      const Tensor x = qkv.to(options);
      const Tensor output = implementation(x, cache, CacheIndex::of(sequences, cache),
                                           test_options(window, features, x, x.size(1) - 2 * groups));
      return KernelResults{{"cached_attention", output}, {"The KV cache", cache}};
    };
    compare(results_of(attend, qkv_like.options()), results_of(reference_cached_attention, at::kFloat),
            std::max(tolerance(qkv_like.scalar_type()), 1e-4));
  }
}

}  // namespace trainyard
