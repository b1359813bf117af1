#include "kernels/gpu_capped_attention.h"

#include <ATen/ops/empty.h>

#include <utility>

#include "kernels/gpu_kernels.h"
#include "kernels/reference_attention.h"

namespace trainyard {
namespace {

constexpr std::int64_t kLanes = 8;
constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kDecodeWarps = 16;

// The kernels' arguments, as gpu_capped_attention.cu declares them.
struct BandShape {
  int num_kv_heads;
  int queries;
  int group;
  int keys;
  int first_key;
};

struct DecodeShape {
  std::int64_t cache_rows;
  int num_heads;
  int num_kv_heads;
  int packs;
  int window;
};

int size_of(const Tensor& x, int dimension) { return static_cast<int>(x.size(dimension)); }

BandShape shape_of(const ScoreBand& band) {
  const Tensor& x = band.scores;
  return {size_of(x, 0), size_of(x, 1), size_of(x, 2), size_of(x, 3), band.first_key};
}

LaunchConfig one_block_per_row(const Tensor& scores) {
  return {scores.numel() / scores.size(3), scores.size(3) <= 512 ? 2 * kWarp : 8 * kWarp};
}

class FusedSoftmax final : public BandSoftmax {
 public:
  [[nodiscard]] Tensor forward(const ScoreBand& band, at::ScalarType dtype) const override {
    Tensor probabilities = at::empty(band.scores.sizes(), band.scores.options().dtype(dtype));
    gpu_module(dtype).run("capped_softmax", one_block_per_row(band.scores), band.scores.data_ptr(),
                          band.seen.data_ptr(), probabilities.data_ptr(), band.logsumexp.data_ptr(), shape_of(band),
                          band.scale, band.softcap);
    return probabilities;
  }

  [[nodiscard]] std::pair<Tensor, Tensor> backward(const ScoreBand& band, const Tensor& d_probabilities,
                                                   const Tensor& delta, at::ScalarType dtype) const override {
    const Tensor probabilities = at::empty(band.scores.sizes(), band.scores.options().dtype(dtype));
    const Tensor d_scores = at::empty(probabilities.sizes(), probabilities.options());
    gpu_module(dtype).run("capped_softmax_backward", one_block_per_row(band.scores), band.scores.data_ptr(),
                          d_probabilities.data_ptr(), band.seen.data_ptr(), band.logsumexp.data_ptr(),
                          delta.contiguous().data_ptr(), probabilities.data_ptr(), d_scores.data_ptr(), shape_of(band),
                          band.scale, band.softcap);
    return {probabilities, d_scores};
  }
};

const FusedSoftmax kFusedSoftmax;

}  // namespace

Tensor capped_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                        const AttentionOptions& options) {
  const Qkv in = split_qkv(qkv.detach(), num_kv_heads);
  return attach_backward(blockwise_attention(in, samples.lengths, options, kFusedSoftmax), qkv, options.sinks);
}

Tensor capped_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                               const AttentionOptions& options) {
  const std::int64_t num_heads = qkv.size(1) - cache.size(0);
  const std::int64_t head_dim = qkv.size(2);
  Tensor output = at::empty({qkv.size(0), num_heads, head_dim}, qkv.options());
  const bool decodes = head_dim % kLanes == 0 && head_dim <= kLanes * kWarp && !options.sinks.defined();
  if (decodes) {
    const DecodeShape shape{cache.size(1), static_cast<int>(num_heads), size_of(cache, 0) / 2,
                            static_cast<int>(head_dim / kLanes), static_cast<int>(options.window)};
    gpu_module(qkv.scalar_type())
        .run("capped_decode", {std::ssize(index.sequences) * num_heads, kWarp, kDecodeWarps},
             qkv.contiguous().data_ptr(), cache.data_ptr(), index.query_starts.data_ptr(), index.key_starts.data_ptr(),
             index.key_lengths.data_ptr(), output.data_ptr(), shape, options.scale_for(head_dim),
             static_cast<float>(options.softcap));
  }
  for (std::int64_t end = 0; const CachedSequence& sequence : index.sequences) {
    const std::int64_t first = std::exchange(end, end + sequence.count);
    if (decodes && sequence.count == 1) continue;
    const Qkv in = cached_qkv(qkv.slice(0, first, end).slice(1, 0, num_heads), cache, sequence, options.window);
    output.slice(0, first, end)
        .copy_(apply_sinks(blockwise_attention(in, {sequence.count}, options, kFusedSoftmax), options.sinks));
  }
  return output;
}

}  // namespace trainyard
