#include "kernels/gpu_attention.h"

#include <ATen/Context.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/cat.h>
#include "base/error.h"
#include "kernels/autograd.h"
#include "kernels/fallback.h"
#include "kernels/gpu_capped_attention.h"
#include "kernels/reference_attention.h"
#include "kernels/self_test.h"

namespace trainyard {
namespace {

constexpr const char* kWithoutCudnn = "cuDNN's attention is off, so the model is a little slower.";

Tensor flash_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                       const AttentionOptions& options) {
  const Qkv in = split_qkv(qkv.detach(), num_kv_heads);
  const Tensor offsets = samples.offsets;
  const std::int64_t longest = std::ranges::max(samples.lengths);
  const bool is_causal = options.window != kBidirectional;
  const std::optional<double> scale = options.scale;
  // Flash attention takes the window as the number of tokens to the left and to the right of the query.
  const auto window_side = [&](std::int64_t tokens) {
    return options.window > 0 ? std::optional(tokens) : std::nullopt;
  };
  const std::optional<std::int64_t> left = window_side(options.window - 1);
  const std::optional<std::int64_t> right = window_side(0);
  const auto [output, logsumexp, rng_state, unused, debug_mask] =
      at::_flash_attention_forward(in.queries, in.keys, in.values, offsets, offsets, longest, longest, /*dropout_p=*/0,
                                   is_causal, /*return_debug_mask=*/false, scale, left, right);
  const auto backward = [=](const Tensor& dy) {
    const auto [d_queries, d_keys, d_values] =
        at::_flash_attention_backward(dy, in.queries, in.keys, in.values, output, logsumexp, offsets, offsets, longest,
                                      longest, /*dropout_p=*/0, is_causal, rng_state, unused, scale, left, right);
    return at::cat({d_queries, d_keys, d_values}, 1);
  };
  return attach_backward({output, options.sinks.defined() ? logsumexp.t() : Tensor(), backward}, qkv, options.sinks);
}

/// Causal attention over samples of equal length.
Tensor cudnn_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                       const AttentionOptions& options) {
  const Qkv in = split_qkv(qkv, num_kv_heads);
  const auto heads_first = [&](const Tensor& x) {
    return x.unflatten(0, {std::ssize(samples.lengths), -1}).transpose(1, 2);
  };
  const auto result = at::_scaled_dot_product_cudnn_attention(
      heads_first(in.queries), heads_first(in.keys), heads_first(in.values), {}, qkv.requires_grad(),
      /*dropout_p=*/0, /*is_causal=*/true, /*return_debug_mask=*/false, options.scale);
  return std::get<0>(result).transpose(1, 2).flatten(0, 1);
}

/// cuDNN builds a kernel per shape, so it is used only for samples of one round length, as in pre-training.
bool can_use_cudnn(const SampleBounds& samples, std::int64_t window) {
  const auto [shortest, longest] = std::ranges::minmax(samples.lengths);
  return window == 0 && shortest == longest && longest % 128 == 0;
}

/// cuDNN may reject any new shape, in either pass. Flash attention is then used from that point on.
Tensor cudnn_or_flash_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                                const AttentionOptions& options, bool& works) {
  const Tensor input = qkv.detach().requires_grad_(qkv.requires_grad());
  Tensor output;
  works = passes_self_test(kWithoutCudnn, [&] { output = cudnn_attention(input, num_kv_heads, samples, options); });
  if (!works) return flash_attention(qkv, num_kv_heads, samples, options);
  return with_backward(output.detach(), qkv, false, [=, &works](const Tensor& dy) {
    works = works && passes_self_test(kWithoutCudnn, [&] { run_backward({output}, {dy}); });
    if (!works) {
      const c10::AutoGradMode with_gradients(true);
      run_backward({flash_attention(input, num_kv_heads, samples, options)}, {dy});
    }
    return input.grad();
  });
}

/// Consecutive samples that go to the memory-efficient kernel in one call.
struct SampleGroup {
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  std::int64_t longest = 0;
  Tensor offsets;

  [[nodiscard]] Tensor part_of(const Tensor& x) const { return x.narrow(0, first_row, rows); }
};

/// The memory-efficient kernel sizes its workspace as if every sample were as long as the call's longest. So samples
/// are grouped to keep that within the micro-batch's own number of rows.
std::vector<SampleGroup> group_samples(const SampleBounds& samples) {
  constexpr std::int64_t kTile = 64;
  const auto padded = [](std::int64_t length) { return (length + kTile - 1) / kTile * kTile; };
  const std::int64_t max_rows = padded(samples.total());
  std::vector<SampleGroup> groups;
  for (std::int64_t first = 0, end = 0, row = 0; first < std::ssize(samples.lengths); first = end) {
    SampleGroup& group = groups.emplace_back(SampleGroup{.first_row = row});
    for (; end < std::ssize(samples.lengths); ++end) {
      const std::int64_t longest = std::max(group.longest, samples.lengths[end]);
      if ((end - first + 1) * padded(longest) > max_rows) break;
      group.longest = longest;
      group.rows += samples.lengths[end];
    }
    const Tensor offsets = samples.offsets.slice(0, first, end + 1);
    group.offsets = row == 0 ? offsets : offsets.sub(row);
    row += group.rows;
  }
  return groups;
}

/// The memory-efficient kernel needs a batch dimension and does not support GQA, so keys and values are repeated.
Qkv repeat_kv(const Tensor& qkv, std::int64_t num_kv_heads) {
  const Qkv split = split_qkv(qkv, num_kv_heads);
  const std::int64_t repeats = split.queries.size(1) / num_kv_heads;
  return {split.queries.contiguous().unsqueeze(0), split.keys.repeat_interleave(repeats, 1).unsqueeze(0),
          split.values.repeat_interleave(repeats, 1).unsqueeze(0)};
}

/// Has a custom backward pass, because LibTorch's ignores the sliding window.
Tensor memory_efficient_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                                  const AttentionOptions& options) {
  constexpr std::int64_t kCausalFromTopLeft = 1;
  const std::int64_t window = options.window;
  const std::optional<double> scale = options.scale;
  const bool has_sinks = options.sinks.defined();
  const std::int64_t mask = window == kBidirectional ? 0 : kCausalFromTopLeft;
  const std::optional<std::int64_t> window_size = window > 0 ? std::optional(window) : std::nullopt;
  const Tensor x = qkv.detach();
  const Tensor output = at::empty({x.size(0), x.size(1) - 2 * num_kv_heads, x.size(2)}, x.options());
  struct Call {
    SampleGroup group;
    Tensor logsumexp;
    Tensor seed;
    Tensor seed_offset;
  };
  std::vector<Call> calls;
  Tensors logsumexps;
  for (const SampleGroup& group : group_samples(samples)) {
    const Qkv in = repeat_kv(group.part_of(x), num_kv_heads);
    const auto [out, logsumexp, seed, seed_offset, longest_query, longest_key] = at::_efficient_attention_forward(
        in.queries, in.keys, in.values, {}, group.offsets, group.offsets, group.longest, group.longest,
        /*dropout_p=*/0, mask, qkv.requires_grad() || has_sinks, scale, /*seqlen_k=*/std::nullopt, window_size);
    group.part_of(output).copy_(out.squeeze(0));
    calls.push_back({group, logsumexp, seed, seed_offset});
    if (has_sinks) logsumexps.push_back(unpad_logsumexp(logsumexp, group.offsets, group.rows));
  }

  const auto backward = [=](const Tensor& dy) {
    const Tensor dx = at::empty(x.sizes(), x.options());
    for (const auto& [group, logsumexp, seed, seed_offset] : calls) {
      const Qkv in = repeat_kv(group.part_of(x), num_kv_heads);
      const auto [d_queries, d_keys, d_values, d_bias] = at::_efficient_attention_backward(
          group.part_of(dy).contiguous().unsqueeze(0), in.queries, in.keys, in.values, {},
          group.part_of(output).unsqueeze(0), group.offsets, group.offsets, group.longest, group.longest, logsumexp,
          /*dropout_p=*/0, seed, seed_offset, mask, /*bias_requires_grad=*/false, scale,
          /*num_splits_key=*/std::nullopt, window_size);
      const auto sum_repeats = [&](const Tensor& d) { return d.squeeze(0).unflatten(1, {num_kv_heads, -1}).sum(2); };
      const Qkv d_qkv = split_qkv(group.part_of(dx), num_kv_heads);
      d_qkv.queries.copy_(d_queries.squeeze(0));
      d_qkv.keys.copy_(sum_repeats(d_keys));
      d_qkv.values.copy_(sum_repeats(d_values));
    }
    return dx;
  };
  return attach_backward({output, has_sinks ? at::cat(logsumexps) : Tensor(), backward}, qkv, options.sinks);
}

/// The kernels that passed their self-tests for one dtype and head configuration.
struct Choice {
  AttentionFunction attend;
  bool uses_cudnn = false;
};

Choice run_self_tests(const Tensor& qkv, std::int64_t num_kv_heads, const AttentionFeatures& features) {
  const auto passes = [&](const char* consequence, const AttentionFunction& attend,
                          const std::vector<AttentionCase>& cases) {
    return passes_self_test(consequence, [&] { self_test_attention(attend, qkv, num_kv_heads, cases, features); });
  };
  const std::vector<std::int64_t> ragged = {37, 150, 1, 5, 70};
  const std::vector<AttentionCase> cases = {{ragged, 0}, {ragged, 20}, {ragged, kBidirectional}};
  const Backend& backend = backend_of(qkv);
  const AttentionKernel best = backend.attention_kernel(qkv.scalar_type() != at::kFloat, qkv.size(2));
  if (features.is_capped &&
      passes("The fused kernels for capped attention are off, so the model is slower.", capped_attention, cases)) {
    return {capped_attention};
  }
  // The reference attention uses LibTorch's SDPA dispatch, so a failing kernel is disabled there too.
  at::Context& context = at::globalContext();
  if (!features.is_capped && best == AttentionKernel::kFlash) {
    if (passes("Flash attention is off, so the model is slower.", flash_attention, cases)) {
      const bool may_use_cudnn = backend.prefers_cudnn_attention && qkv.size(2) <= 128 && !features.has_sinks &&
                                 !context.deterministicAlgorithms();
      return {flash_attention, may_use_cudnn && passes(kWithoutCudnn, cudnn_attention, {{{128, 128}}})};
    }
    context.setSDPUseFlash(false);
  }
  if (!features.is_capped && best <= AttentionKernel::kMemoryEfficient) {
    if (passes("Memory-efficient attention is off, so the model is slower and uses more memory.",
               memory_efficient_attention, cases)) {
      return {memory_efficient_attention};
    }
    context.setSDPUseMemEfficient(false);
  }
  if (passes("The reference attention fails too.", reference_attention, cases)) return {reference_attention};
  throw FinalError(std::string("No attention kernel gives the right result on this GPU. ") + kGpuFailureAdvice);
}

Choice& choice_for(const Tensor& qkv, std::int64_t num_kv_heads, const AttentionFeatures& features) {
  // A process has one GPU, and computes on one thread.
  static std::map<std::tuple<at::ScalarType, std::int64_t, std::int64_t, std::int64_t, AttentionFeatures>, Choice>
      choices;
  Choice& choice = choices[{qkv.scalar_type(), qkv.size(1), num_kv_heads, qkv.size(2), features}];
  if (!choice.attend) choice = run_self_tests(qkv, num_kv_heads, features);
  return choice;
}

}  // namespace

Tensor gpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                     const AttentionOptions& options) {
  Choice& choice = choice_for(qkv, num_kv_heads, AttentionFeatures::of(options));
  if (choice.uses_cudnn && can_use_cudnn(samples, options.window)) {
    return cudnn_or_flash_attention(qkv, num_kv_heads, samples, options, choice.uses_cudnn);
  }
  return choice.attend(qkv, num_kv_heads, samples, options);
}

void check_gpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const AttentionFeatures& features) {
  choice_for(qkv, num_kv_heads, features);
}

}  // namespace trainyard
