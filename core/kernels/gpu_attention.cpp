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

#include "base/error.h"
#include "kernels/autograd.h"
#include "kernels/fallback.h"
#include "kernels/reference_attention.h"
#include "kernels/self_test.h"

namespace trainyard {
namespace {

constexpr const char* kWithoutCudnn = "cuDNN's attention is off, so this is a little slower.";

Tensor flash_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window) {
  const Projections in = split_heads(heads, kv_heads);
  const std::int64_t longest = std::ranges::max(samples.lengths);
  // This kernel counts the tokens to either side of the query.
  const auto reach = [&](std::int64_t tokens) { return window > 0 ? std::optional(tokens) : std::nullopt; };
  return std::get<0>(at::_flash_attention_forward(in.queries, in.keys, in.values, samples.offsets, samples.offsets,
                                                  longest, longest, /*dropout_p=*/0, /*is_causal=*/window != kBothWays,
                                                  /*return_debug_mask=*/false, /*scale=*/std::nullopt,
                                                  reach(window - 1), reach(0)));
}

/// Causal, over samples of one length.
Tensor cudnn_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples,
                       std::int64_t /*window*/) {
  const Projections in = split_heads(heads, kv_heads);
  const auto heads_first = [&](const Tensor& x) {
    return x.unflatten(0, {std::ssize(samples.lengths), -1}).transpose(1, 2);
  };
  const auto result = at::_scaled_dot_product_cudnn_attention(heads_first(in.queries), heads_first(in.keys),
                                                              heads_first(in.values), {}, heads.requires_grad(),
                                                              /*dropout_p=*/0, /*is_causal=*/true);
  return std::get<0>(result).transpose(1, 2).flatten(0, 1);
}

/// cuDNN builds a kernel for each shape, so it gets only a few: samples of one round length, as in pre-training.
bool suits_cudnn(const SampleBounds& samples, std::int64_t window) {
  const auto [shortest, longest] = std::ranges::minmax(samples.lengths);
  return window == 0 && shortest == longest && longest % 128 == 0;
}

/// cuDNN may refuse any new shape, in either pass. Flash attention then takes over for good.
Tensor cudnn_or_flash_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, bool& works) {
  const Tensor input = heads.detach().requires_grad_(heads.requires_grad());
  Tensor output;
  works = passes_trial(kWithoutCudnn, [&] { output = cudnn_attention(input, kv_heads, samples, 0); });
  if (!works) return flash_attention(heads, kv_heads, samples, 0);
  return with_backward(output.detach(), heads, false, [=, &works](const Tensor& dy) {
    works = works && passes_trial(kWithoutCudnn, [&] { run_backward({output}, {dy}); });
    if (!works) {
      const c10::AutoGradMode with_gradients(true);
      run_backward({flash_attention(input, kv_heads, samples, 0)}, {dy});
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

/// That kernel's workspace is as if every sample were as long as the longest of its call. So a call takes no more
/// samples than keep it within what the micro-batch's own rows would need.
std::vector<SampleGroup> group_samples(const SampleBounds& samples) {
  constexpr std::int64_t kTile = 64;
  const auto padded = [](std::int64_t length) { return (length + kTile - 1) / kTile * kTile; };
  const std::int64_t most_rows = padded(samples.total());
  std::vector<SampleGroup> groups;
  for (std::int64_t first = 0, end = 0, row = 0; first < std::ssize(samples.lengths); first = end) {
    SampleGroup& group = groups.emplace_back(SampleGroup{.first_row = row});
    for (; end < std::ssize(samples.lengths); ++end) {
      const std::int64_t longest = std::max(group.longest, samples.lengths[end]);
      if ((end - first + 1) * padded(longest) > most_rows) break;
      group.longest = longest;
      group.rows += samples.lengths[end];
    }
    const Tensor offsets = samples.offsets.slice(0, first, end + 1);
    group.offsets = row == 0 ? offsets : offsets.sub(row);
    row += group.rows;
  }
  return groups;
}

/// That kernel wants a batch dimension, and a key and a value for each query head.
Projections repeated_projections(const Tensor& heads, std::int64_t kv_heads) {
  const Projections given = split_heads(heads, kv_heads);
  const std::int64_t repeats = given.queries.size(1) / kv_heads;
  return {given.queries.contiguous().unsqueeze(0), given.keys.repeat_interleave(repeats, 1).unsqueeze(0),
          given.values.repeat_interleave(repeats, 1).unsqueeze(0)};
}

/// With a backward pass of our own, since LibTorch's forgets the window.
Tensor memory_efficient_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples,
                                  std::int64_t window) {
  constexpr std::int64_t kCausalFromTopLeft = 1;
  const std::int64_t mask = window == kBothWays ? 0 : kCausalFromTopLeft;
  const std::optional<std::int64_t> window_size = window > 0 ? std::optional(window) : std::nullopt;
  const Tensor x = heads.detach();
  const Tensor output = at::empty({x.size(0), x.size(1) - 2 * kv_heads, x.size(2)}, x.options());
  struct Call {
    SampleGroup group;
    Tensor log_sums;
    Tensor seed;
    Tensor seed_offset;
  };
  std::vector<Call> calls;
  for (const SampleGroup& group : group_samples(samples)) {
    const Projections in = repeated_projections(group.part_of(x), kv_heads);
    const auto [out, log_sums, seed, seed_offset, longest_query, longest_key] = at::_efficient_attention_forward(
        in.queries, in.keys, in.values, {}, group.offsets, group.offsets, group.longest, group.longest,
        /*dropout_p=*/0, mask, heads.requires_grad(), /*scale=*/std::nullopt, /*seqlen_k=*/std::nullopt, window_size);
    group.part_of(output).copy_(out.squeeze(0));
    calls.push_back({group, log_sums, seed, seed_offset});
  }

  return with_backward(output, heads, false, [=](const Tensor& dy) {
    const Tensor dx = at::empty(x.sizes(), x.options());
    for (const auto& [group, log_sums, seed, seed_offset] : calls) {
      const Projections in = repeated_projections(group.part_of(x), kv_heads);
      const auto [d_queries, d_keys, d_values, d_bias] = at::_efficient_attention_backward(
          group.part_of(dy).contiguous().unsqueeze(0), in.queries, in.keys, in.values, {},
          group.part_of(output).unsqueeze(0), group.offsets, group.offsets, group.longest, group.longest, log_sums,
          /*dropout_p=*/0, seed, seed_offset, mask, /*bias_requires_grad=*/false, /*scale=*/std::nullopt,
          /*num_splits_key=*/std::nullopt, window_size);
      const auto sum_repeats = [&](const Tensor& d) { return d.squeeze(0).unflatten(1, {kv_heads, -1}).sum(2); };
      const Projections into = split_heads(group.part_of(dx), kv_heads);
      into.queries.copy_(d_queries.squeeze(0));
      into.keys.copy_(sum_repeats(d_keys));
      into.values.copy_(sum_repeats(d_values));
    }
    return dx;
  });
}

/// What the self-tests have left for one shape of heads.
struct Choice {
  Attend attend;
  bool uses_cudnn = false;
};

Choice run_self_tests(const Tensor& heads, std::int64_t kv_heads) {
  const auto passes = [&](const char* consequence, const Attend& attend, const std::vector<AttentionCase>& cases) {
    return passes_trial(consequence, [&] { try_attention(attend, heads, kv_heads, cases); });
  };
  const std::vector<std::int64_t> ragged = {37, 150, 1, 5, 70};
  const std::vector<AttentionCase> cases = {{ragged, 0}, {ragged, 20}, {ragged, kBothWays}};
  const Backend& backend = backend_of(heads);
  const AttentionKernel best = backend.attention_kernel(heads.scalar_type() != at::kFloat, heads.size(2));
  // Decoding and the per-sample kernel go through LibTorch's own choice, so a kernel that fails is taken from that too.
  at::Context& context = at::globalContext();
  if (best == AttentionKernel::kFlash) {
    if (passes("Flash attention is off, so this is slower.", flash_attention, cases)) {
      const bool may_use_cudnn =
          backend.prefers_cudnn_attention && heads.size(2) <= 128 && !context.deterministicAlgorithms();
      return {flash_attention, may_use_cudnn && passes(kWithoutCudnn, cudnn_attention, {{{128, 128}}})};
    }
    context.setSDPUseFlash(false);
  }
  if (best <= AttentionKernel::kMemoryEfficient) {
    if (passes("Memory-efficient attention is off, so this is slower and takes more memory.",
               memory_efficient_attention, cases)) {
      return {memory_efficient_attention};
    }
    context.setSDPUseMemEfficient(false);
  }
  if (passes("Plain attention fails too.", attend_sample_by_sample, cases)) return {attend_sample_by_sample};
  throw FinalError(std::string("No attention kernel gives the right result on this GPU. ") + kKernelRemedy);
}

Choice& choice_for(const Tensor& heads, std::int64_t kv_heads) {
  // A process has one GPU, and computes on one thread.
  static std::map<std::tuple<at::ScalarType, std::int64_t, std::int64_t, std::int64_t>, Choice> choices;
  Choice& choice = choices[{heads.scalar_type(), heads.size(1), kv_heads, heads.size(2)}];
  if (!choice.attend) choice = run_self_tests(heads, kv_heads);
  return choice;
}

}  // namespace

Tensor attend_on_gpu(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window) {
  Choice& choice = choice_for(heads, kv_heads);
  if (choice.uses_cudnn && suits_cudnn(samples, window)) {
    return cudnn_or_flash_attention(heads, kv_heads, samples, choice.uses_cudnn);
  }
  return choice.attend(heads, kv_heads, samples, window);
}

void check_gpu_attention(const Tensor& heads, std::int64_t kv_heads) { choice_for(heads, kv_heads); }

}  // namespace trainyard
