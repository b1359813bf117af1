#include "ops/attention.h"

#include <ATen/Context.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <optional>

#include "device/cuda.h"
#include "ops/autograd.h"
#include "ops/kernels/fallback.h"
#include "ops/kernels/plain_attention.h"
#include "ops/kernels/processor_attention.h"
#include "ops/kernels/trial.h"
#include "ops/product.h"

namespace trainyard {
namespace {

Tensor flash_attention(const Projections& in, const SampleBounds& samples, std::int64_t window) {
  const std::int64_t longest = std::ranges::max(samples.lengths);
  // This kernel counts the tokens to either side of the query.
  const auto reach = [&](std::int64_t tokens) { return window > 0 ? std::optional(tokens) : std::nullopt; };
  return std::get<0>(at::_flash_attention_forward(in.queries, in.keys, in.values, samples.offsets, samples.offsets,
                                                  longest, longest, /*dropout_p=*/0, /*is_causal=*/window != kBothWays,
                                                  /*return_debug_mask=*/false, /*scale=*/std::nullopt,
                                                  reach(window - 1), reach(0)));
}

/// From Hopper on, cuDNN's kernels are the faster. It builds one for each shape, so it gets only a few: samples of one
/// round length, as the windows of pre-training are.
bool suits_cudnn(const Tensor& heads, const SampleBounds& samples, std::int64_t window) {
  constexpr int kHopper = 9;
  const auto [shortest, longest] = std::ranges::minmax(samples.lengths);
  return window == 0 && shortest == longest && longest % 128 == 0 && heads.size(2) <= 128 &&
         cuda::major_version(heads.device().index()) >= kHopper && !at::globalContext().deterministicAlgorithms();
}

Tensor cudnn_attention(const Projections& in, std::int64_t samples) {
  const auto heads_first = [&](const Tensor& x) { return x.unflatten(0, {samples, -1}).transpose(1, 2); };
  const auto result = at::_scaled_dot_product_cudnn_attention(heads_first(in.queries), heads_first(in.keys),
                                                              heads_first(in.values), {}, in.queries.requires_grad(),
                                                              /*dropout_p=*/0, /*is_causal=*/true);
  return std::get<0>(result).transpose(1, 2).flatten(0, 1);
}

/// cuDNN may refuse a card, a driver or a model's heads, which are the same for the whole process.
bool cudnn_works(const Tensor& heads, std::int64_t kv_heads) {
  static const bool kWorks = passes_trial("cuDNN's attention is off, so this is a little slower.", [&] {
    const auto attend = [&](const Tensor& x, const SampleBounds& samples) {
      return cudnn_attention(split_heads(x, kv_heads), std::ssize(samples.lengths));
    };
    try_attention(attend, heads, kv_heads);
  });
  return kWorks;
}

/// With a backward pass of our own, since LibTorch's forgets the window.
Tensor memory_efficient_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples,
                                  std::int64_t window) {
  constexpr std::int64_t kCausalFromTopLeft = 1;
  const std::int64_t mask = window == kBothWays ? 0 : kCausalFromTopLeft;
  const std::int64_t longest = std::ranges::max(samples.lengths);
  const std::optional<std::int64_t> window_size = window > 0 ? std::optional(window) : std::nullopt;
  const Projections given = split_heads(heads.detach(), kv_heads);
  // This kernel wants a batch dimension, and a key and a value for each query head.
  const std::int64_t group = given.queries.size(1) / kv_heads;
  const Projections in{given.queries.contiguous().unsqueeze(0), given.keys.repeat_interleave(group, 1).unsqueeze(0),
                       given.values.repeat_interleave(group, 1).unsqueeze(0)};
  const auto result = at::_efficient_attention_forward(
      in.queries, in.keys, in.values, {}, samples.offsets, samples.offsets, longest, longest, /*dropout_p=*/0, mask,
      heads.requires_grad(), /*scale=*/std::nullopt, /*seqlen_k=*/std::nullopt, window_size);

  const auto backward = [=, offsets = samples.offsets](const Tensor& dy) {
    const auto& [out, log_sums, seed, seed_offset, longest_query, longest_key] = result;
    const auto [d_queries, d_keys, d_values, d_bias] = at::_efficient_attention_backward(
        dy.contiguous().unsqueeze(0), in.queries, in.keys, in.values, {}, out, offsets, offsets, longest, longest,
        log_sums, /*dropout_p=*/0, seed, seed_offset, mask, /*bias_requires_grad=*/false,
        /*scale=*/std::nullopt, /*num_splits_key=*/std::nullopt, window_size);
    const auto sum_groups = [&](const Tensor& x) { return x.squeeze(0).unflatten(1, {kv_heads, group}).sum(2); };
    return at::cat({d_queries.squeeze(0), sum_groups(d_keys), sum_groups(d_values)}, 1);
  };
  return with_backward(std::get<0>(result).squeeze(0), heads, false, backward);
}

/// Two products over the pairs of tokens that meet, and four more in a backward pass.
double operations_of(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window) {
  std::int64_t pairs = 0;
  for (const std::int64_t length : samples.lengths) {
    const std::int64_t reach = window > 0 ? std::min(window, length) : length;
    pairs += window == kBothWays ? length * length : reach * length - reach * (reach - 1) / 2;
  }
  const std::int64_t query_width = (heads.size(1) - 2 * kv_heads) * heads.size(2);
  return 2 * static_cast<double>(pairs * query_width) * (heads.requires_grad() ? 6 : 2);
}

}  // namespace

SampleBounds SampleBounds::of(std::vector<std::int64_t> lengths, at::Device device) {
  std::vector<std::int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return {std::move(lengths), to_device(offsets, device).to(at::kInt)};
}

Tensor packed_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window) {
  const std::int64_t head_width = heads.size(2);
  if (window >= std::ranges::max(samples.lengths)) window = 0;
  operation_count() += operations_of(heads, kv_heads, samples, window);
  if (!heads.is_cuda()) return attend_in_tiles(heads, kv_heads, samples, window, widest_vector_unit()).flatten(1);
  // CUDA's variable-length kernels load eight features at a time.
  if (head_width % 8 != 0) return attend_sample_by_sample(heads, kv_heads, samples, window).flatten(1);
  if (heads.scalar_type() != at::kFloat && head_width <= 256 && has_flash_attention(heads.device())) {
    const Projections in = split_heads(heads, kv_heads);
    if (suits_cudnn(heads, samples, window) && cudnn_works(heads, kv_heads)) {
      return cudnn_attention(in, std::ssize(samples.lengths)).flatten(1);
    }
    return flash_attention(in, samples, window).flatten(1);
  }
  return memory_efficient_attention(heads, kv_heads, samples, window).flatten(1);
}

Tensor cached_attention(const Tensor& heads, std::int64_t kv_heads, KeyValues& past, std::int64_t window) {
  Projections in = split_heads(heads, kv_heads);
  if (past.keys.defined()) {
    in.keys = at::cat({past.keys, in.keys});
    in.values = at::cat({past.values, in.values});
  }
  // The next token sees itself and the rest of the window.
  const std::int64_t first_kept = window > 0 ? std::max<std::int64_t>(0, in.keys.size(0) - (window - 1)) : 0;
  past = {in.keys.slice(0, first_kept), in.values.slice(0, first_kept)};
  return attend_one_sequence(in, window).flatten(1);
}

}  // namespace trainyard
