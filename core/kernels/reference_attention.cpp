#include "kernels/reference_attention.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/autograd.h"

namespace trainyard {
namespace {

/// Sliding-window attention on [1, heads, tokens, head_dim]. Each band of queries attends only to the keys in its
/// window, under one small mask, so time and memory grow with the window and not with the square of the length.
Tensor banded_attention(const Qkv& in, std::int64_t window, std::optional<double> scale) {
  const std::int64_t tokens = in.keys.size(2);
  const std::int64_t cached = tokens - in.queries.size(2);
  const std::int64_t band = std::min(std::clamp<std::int64_t>(window, 32, 256), in.queries.size(2));
  const Tensor masked =
      at::full({band, window - 1 + band}, -std::numeric_limits<float>::infinity(), in.queries.options());
  const Tensor mask = masked.tril(-1).add_(masked.triu(window));
  Tensors outputs;
  for (std::int64_t first = cached; first < tokens; first += band) {
    const std::int64_t end = std::min(tokens, first + band);
    const std::int64_t before = std::min(first, window - 1);
    const auto in_window = [&](const Tensor& x) { return x.slice(2, first - before, end); };
    const Tensor band_mask = mask.slice(0, 0, end - first).narrow(1, window - 1 - before, before + end - first);
    // A GPU's kernel needs the mask to start on an aligned address.
    outputs.push_back(at::scaled_dot_product_attention(
        in.queries.slice(2, first - cached, end - cached), in_window(in.keys), in_window(in.values),
        before == window - 1 ? band_mask : band_mask.clone(), 0, false, scale, /*enable_gqa=*/true));
  }
  return at::cat(outputs, 2);
}

/// The queries belong to the last tokens of the keys' sequence.
Tensor sequence_attention(const Qkv& qkv, std::int64_t window, std::optional<double> scale) {
  const at::ScalarType dtype = qkv.queries.scalar_type();
  const at::ScalarType compute_dtype = has_native_matmul(qkv.queries) ? dtype : at::kFloat;
  const auto heads_first = [&](const Tensor& x) { return x.to(compute_dtype).transpose(0, 1).unsqueeze(0); };
  Qkv in{heads_first(qkv.queries), heads_first(qkv.keys), heads_first(qkv.values)};
  const std::int64_t queries = qkv.queries.size(0);
  const std::int64_t keys = qkv.keys.size(0);
  const bool needs_mask = (window > 0 && keys > window) || (queries > 1 && queries < keys);

  // On a GPU only flash attention supports GQA. Without repeated keys and values, the others would materialize all the
  // scores.
  const AttentionKernel kernel = backend_of(in.keys).attention_kernel(dtype != at::kFloat, in.keys.size(3));
  const std::int64_t group = in.queries.size(1) / in.keys.size(1);
  if (group > 1 && kernel != AttentionKernel::kTiled && (kernel != AttentionKernel::kFlash || needs_mask)) {
    in = {in.queries, in.keys.repeat_interleave(group, 1), in.values.repeat_interleave(group, 1)};
  }
  const bool causal = window != kBidirectional && queries > 1;
  const Tensor out = needs_mask ? banded_attention(in, window > 0 ? std::min(window, keys) : keys, scale)
                                : at::scaled_dot_product_attention(in.queries, in.keys, in.values, {}, 0, causal, scale,
                                                                   /*enable_gqa=*/true);
  return out.squeeze(0).transpose(0, 1).to(dtype);
}

bool needs_blockwise(const AttentionOptions& options) { return options.softcap > 0 || options.sinks.defined(); }

}  // namespace

Tensor reference_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                           const AttentionOptions& options) {
  if (needs_blockwise(options)) {
    const Qkv in = split_qkv(qkv.detach(), num_kv_heads);
    return attach_backward(blockwise_attention(in, samples.lengths, options, reference_band_softmax()), qkv,
                           options.sinks);
  }
  Tensors outputs;
  for (const Tensor& sample : qkv.split_with_sizes(samples.lengths)) {
    outputs.push_back(sequence_attention(split_qkv(sample, num_kv_heads), options.window, options.scale));
  }
  return at::cat(outputs);
}

Qkv cached_qkv(const Tensor& queries, const Tensor& cache, const CachedSequence& sequence, std::int64_t window) {
  const std::int64_t unseen = window > 0 ? std::max<std::int64_t>(0, sequence.cached + 1 - window) : 0;
  const Tensors seen = cache.narrow(1, sequence.first + unseen, sequence.length() - unseen).transpose(0, 1).chunk(2, 1);
  return {queries, seen[0], seen[1]};
}

Tensor reference_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                                  const AttentionOptions& options) {
  const std::int64_t num_heads = qkv.size(1) - cache.size(0);
  Tensors outputs;
  for (std::int64_t row = 0; const CachedSequence& sequence : index.sequences) {
    const Tensor tokens = qkv.narrow(0, std::exchange(row, row + sequence.count), sequence.count);
    cache.narrow(1, sequence.first + sequence.cached, sequence.count).copy_(tokens.slice(1, num_heads).transpose(0, 1));
    const Qkv in = cached_qkv(tokens.slice(1, 0, num_heads), cache, sequence, options.window);
    outputs.push_back(
        needs_blockwise(options)
            ? apply_sinks(blockwise_attention(in, {sequence.count}, options, reference_band_softmax()), options.sinks)
            : sequence_attention(in, options.window, options.scale));
  }
  return at::cat(outputs);
}

}  // namespace trainyard
