#include "kernels/reference_attention.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <algorithm>
#include <limits>

#include "kernels/autograd.h"

namespace trainyard {
namespace {

/// Each is [1, heads, tokens, head width]. A few queries at a time meet only the keys in their reach, under one small
/// mask, so time and memory grow with the window and not with the square of the length.
Tensor attend_in_bands(const Projections& in, std::int64_t window) {
  const std::int64_t tokens = in.keys.size(2);
  const std::int64_t cached = tokens - in.queries.size(2);
  const std::int64_t band = std::clamp<std::int64_t>(window, 32, 256);
  const Tensor unseen =
      at::full({band, window - 1 + band}, -std::numeric_limits<float>::infinity(), in.queries.options());
  const Tensor mask = unseen.tril(-1).add_(unseen.triu(window));
  Tensors outputs;
  for (std::int64_t first = cached; first < tokens; first += band) {
    const std::int64_t end = std::min(tokens, first + band);
    const std::int64_t before = std::min(first, window - 1);
    const auto in_reach = [&](const Tensor& x) { return x.slice(2, first - before, end); };
    const Tensor own_mask = mask.slice(0, 0, end - first).narrow(1, window - 1 - before, before + end - first);
    // A GPU's kernel needs the mask to start on an aligned address.
    outputs.push_back(at::scaled_dot_product_attention(
        in.queries.slice(2, first - cached, end - cached), in_reach(in.keys), in_reach(in.values),
        before == window - 1 ? own_mask : own_mask.clone(), 0, false, {}, /*enable_gqa=*/true));
  }
  return at::cat(outputs, 2);
}

}  // namespace

Projections split_heads(const Tensor& heads, std::int64_t kv_heads) {
  const Tensors parts = heads.split_with_sizes({heads.size(1) - 2 * kv_heads, kv_heads, kv_heads}, 1);
  return {parts[0], parts[1], parts[2]};
}

Tensor attend_one_sequence(const Projections& given, std::int64_t window) {
  const at::ScalarType type = given.queries.scalar_type();
  const at::ScalarType compute_type = multiplies_directly(given.queries) ? type : at::kFloat;
  const auto heads_first = [&](const Tensor& x) { return x.to(compute_type).transpose(0, 1).unsqueeze(0); };
  Projections in{heads_first(given.queries), heads_first(given.keys), heads_first(given.values)};
  const std::int64_t queries = given.queries.size(0);
  const std::int64_t keys = given.keys.size(0);
  const bool needs_mask = (window > 0 && keys > window) || (queries > 1 && queries < keys);

  // On a GPU only flash attention shares keys among heads. Without it, LibTorch would hold all the scores at once.
  const AttentionKernel kernel = backend_of(in.keys).attention_kernel(type != at::kFloat, in.keys.size(3));
  const std::int64_t group = in.queries.size(1) / in.keys.size(1);
  if (group > 1 && kernel != AttentionKernel::kTiled && (kernel != AttentionKernel::kFlash || needs_mask)) {
    in = {in.queries, in.keys.repeat_interleave(group, 1), in.values.repeat_interleave(group, 1)};
  }
  const bool causal = window != kBothWays && queries > 1;
  const Tensor out = needs_mask ? attend_in_bands(in, window > 0 ? std::min(window, keys) : keys)
                                : at::scaled_dot_product_attention(in.queries, in.keys, in.values, {}, 0, causal, {},
                                                                   /*enable_gqa=*/true);
  return out.squeeze(0).transpose(0, 1).to(type);
}

Tensor attend_sample_by_sample(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples,
                               std::int64_t window) {
  Tensors outputs;
  for (const Tensor& sample : heads.split_with_sizes(samples.lengths)) {
    outputs.push_back(attend_one_sequence(split_heads(sample, kv_heads), window));
  }
  return at::cat(outputs);
}

}  // namespace trainyard
