#include "ops/attention.h"

#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <algorithm>

#include "ops/autograd.h"

namespace trainyard {
namespace {

/// Each is [tokens, heads, head width].
struct Projections {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

Projections split_heads(const Tensor& heads, std::int64_t kv_heads) {
  const Tensors parts = heads.split_with_sizes({heads.size(1) - 2 * kv_heads, kv_heads, kv_heads}, 1);
  return {parts[0], parts[1], parts[2]};
}

Tensor attend_one_sequence(const Projections& in, bool causal) {
  const at::ScalarType type = in.queries.scalar_type();
  const at::ScalarType compute_type = multiplies_directly(in.queries) ? type : at::kFloat;
  const auto heads_first = [&](const Tensor& x) { return x.to(compute_type).transpose(0, 1).unsqueeze(0); };
  const Tensor out = at::scaled_dot_product_attention(heads_first(in.queries), heads_first(in.keys),
                                                      heads_first(in.values), {}, 0, causal, {}, /*enable_gqa=*/true);
  return out.squeeze(0).transpose(0, 1).to(type);
}

Tensor attend_sample_by_sample(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples) {
  Tensors outputs;
  for (const Tensor& sample : heads.split_with_sizes(samples.lengths)) {
    outputs.push_back(attend_one_sequence(split_heads(sample, kv_heads), true));
  }
  return at::cat(outputs);
}

Tensor flash_attention(const Projections& in, const SampleBounds& samples) {
  const std::int64_t longest = std::ranges::max(samples.lengths);
  return std::get<0>(at::_flash_attention_forward(in.queries, in.keys, in.values, samples.offsets, samples.offsets,
                                                  longest, longest, /*dropout_p=*/0, /*is_causal=*/true,
                                                  /*return_debug_mask=*/false));
}

Tensor memory_efficient_attention(const Projections& in, const SampleBounds& samples) {
  constexpr std::int64_t kCausalFromTopLeft = 1;
  const std::int64_t longest = std::ranges::max(samples.lengths);
  // This kernel wants a batch dimension, and a key and a value for each query head.
  const auto for_each_query = [&](const Tensor& x) {
    return x.repeat_interleave(in.queries.size(1) / x.size(1), 1).unsqueeze(0);
  };
  const auto result = at::_efficient_attention_forward(
      in.queries.contiguous().unsqueeze(0), for_each_query(in.keys), for_each_query(in.values), {}, samples.offsets,
      samples.offsets, longest, longest, /*dropout_p=*/0, kCausalFromTopLeft, in.queries.requires_grad());
  return std::get<0>(result).squeeze(0);
}

}  // namespace

Tensor packed_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples) {
  const std::int64_t head_width = heads.size(2);
  // CUDA's variable-length kernels load eight features at a time.
  if (!heads.is_cuda() || head_width % 8 != 0) return attend_sample_by_sample(heads, kv_heads, samples).flatten(1);

  const bool flash = heads.scalar_type() != at::kFloat && head_width <= 256 && has_flash_attention(heads.device());
  const Projections in = split_heads(heads, kv_heads);
  return (flash ? flash_attention(in, samples) : memory_efficient_attention(in, samples)).flatten(1);
}

Tensor cached_attention(const Tensor& heads, std::int64_t kv_heads, KeyValues& past) {
  const Projections in = split_heads(heads, kv_heads);
  const bool is_prompt = !past.keys.defined();
  past = is_prompt ? KeyValues{in.keys, in.values}
                   : KeyValues{at::cat({past.keys, in.keys}), at::cat({past.values, in.values})};
  return attend_one_sequence({in.queries, past.keys, past.values}, is_prompt).flatten(1);
}

}  // namespace trainyard
