#include "kernels/blockwise_attention.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <limits>

namespace trainyard {
namespace {

/// Views [queries, num_heads, ...] as [num_kv_heads, queries, query heads per KV head, ...].
Tensor by_kv_head(const Tensor& x, std::int64_t num_kv_heads) {
  return x.unflatten(1, {num_kv_heads, -1}).transpose(0, 1);
}

Tensor bmm_fp32(const Tensor& a, const Tensor& b) {
  return a.scalar_type() == at::kFloat ? at::bmm(a, b) : at::bmm(a, b, at::kFloat);
}

/// Scales and caps the scores in place.
Tensor cap_scores(const ScoreBand& band) {
  if (band.softcap == 0) return band.scores.mul_(band.scale);
  return band.scores.mul_(band.scale / band.softcap).tanh_().mul_(band.softcap);
}

Tensor mask_scores(const ScoreBand& band) {
  const Tensor keys = at::arange(band.first_key, band.first_key + band.scores.size(3), band.seen.options());
  const Tensor unseen = keys.lt(band.seen.slice(1, 0, 1)).logical_or_(keys.ge(band.seen.slice(1, 1)));
  return band.scores.masked_fill_(unseen.unsqueeze(1), -std::numeric_limits<float>::infinity());
}

/// A band ignores the boundaries between samples, so the number of launches does not depend on how many there are.
class BlockwiseAttention {
 public:
  BlockwiseAttention(const Qkv& qkv, const std::vector<std::int64_t>& lengths, const AttentionOptions& options,
                     const BandSoftmax& softmax)
      : in_(qkv),
        softmax_(softmax),
        scale_(options.scale_for(qkv.queries.size(2))),
        softcap_(static_cast<float>(options.softcap)),
        output_(at::empty(qkv.queries.sizes(), qkv.queries.options())),
        logsumexp_(at::empty({output_.size(0), output_.size(1)}, output_.options().dtype(at::kFloat))) {
    const std::vector<std::int32_t> seen = seen_keys(lengths, options.window);
    seen_ = to_device(seen, output_.device()).view({-1, 2});
    // Tensor cores need sizes that are multiples of 8. The planner counts on as many queries as head_dim.
    constexpr std::int64_t kAlignment = 8;
    const std::int64_t height = (output_.size(2) + kAlignment - 1) / kAlignment * kAlignment;
    for (std::int64_t first = 0; first < output_.size(0); first += height) {
      const std::int64_t end = std::min(first + height, output_.size(0));
      bands_.push_back({first, end, seen[2 * first] / kAlignment * kAlignment, seen[2 * end - 1]});
    }
  }

  [[nodiscard]] AttentionPass forward() const {
    for (const Band& band : bands_) {
      const Tensor probabilities = softmax_.forward(scores_of(band, rows_of(in_.queries, band)), output_.scalar_type());
      write_rows(at::bmm(probabilities.flatten(1, 2), keys_of(in_.values, band)), output_, band);
    }
    return {output_, logsumexp_, [*this](const Tensor& dy) { return backward(dy); }};
  }

 private:
  struct Band {
    std::int64_t first_query;
    std::int64_t end_query;
    std::int64_t first_key;
    std::int64_t end_key;

    [[nodiscard]] Tensor part_of(const Tensor& x) const { return x.slice(0, first_query, end_query); }
  };

  /// The values of ScoreBand::seen for all queries.
  [[nodiscard]] std::vector<std::int32_t> seen_keys(const std::vector<std::int64_t>& lengths,
                                                    std::int64_t window) const {
    std::vector<std::int32_t> seen;
    seen.reserve(2 * output_.size(0));
    std::int64_t own = in_.keys.size(0) - output_.size(0);
    for (std::int64_t first = 0; const std::int64_t length : lengths) {
      for (const std::int64_t end = own + length; own < end; ++own) {
        seen.push_back(static_cast<std::int32_t>(window > 0 ? std::max(first, own + 1 - window) : first));
        seen.push_back(static_cast<std::int32_t>(window == kBidirectional ? end : own + 1));
      }
      first = own;
    }
    return seen;
  }

  [[nodiscard]] std::int64_t num_kv_heads() const { return in_.keys.size(1); }

  /// A band's queries as one matrix per KV head, so that GQA repeats no keys.
  [[nodiscard]] Tensor rows_of(const Tensor& x, const Band& band) const {
    return by_kv_head(band.part_of(x), num_kv_heads()).flatten(1, 2);
  }

  void write_rows(const Tensor& rows, const Tensor& x, const Band& band) const {
    const Tensor target = by_kv_head(band.part_of(x), num_kv_heads());
    target.copy_(rows.view(target.sizes()));
  }

  static Tensor keys_of(const Tensor& x, const Band& band) {
    return x.slice(0, band.first_key, band.end_key).transpose(0, 1);
  }

  [[nodiscard]] ScoreBand scores_of(const Band& band, const Tensor& queries) const {
    const Tensor scores = bmm_fp32(queries, keys_of(in_.keys, band).mT());
    return {.scores = scores.unflatten(1, {band.end_query - band.first_query, -1}),
            .seen = band.part_of(seen_),
            .first_key = static_cast<int>(band.first_key),
            .scale = scale_,
            .softcap = softcap_,
            .logsumexp = band.part_of(logsumexp_)};
  }

  [[nodiscard]] Tensor backward(const Tensor& dy) const {
    const Tensor delta = softmax_delta(dy, output_);
    const std::int64_t num_heads = output_.size(1);
    Tensor dx = at::empty({dy.size(0), num_heads + 2 * num_kv_heads(), dy.size(2)}, dy.options());
    const Tensor d_kv = at::zeros({dy.size(0), 2 * num_kv_heads(), dy.size(2)}, delta.options());
    const Tensors d_keys_and_values = d_kv.chunk(2, 1);
    for (const Band& band : bands_) {
      const Tensor queries = rows_of(in_.queries, band);
      const Tensor dy_rows = rows_of(dy, band);
      const ScoreBand scores = scores_of(band, queries);
      const Tensor d_probabilities = bmm_fp32(dy_rows, keys_of(in_.values, band).mT()).view_as(scores.scores);
      const auto [probabilities, d_scores] =
          softmax_.backward(scores, d_probabilities, band.part_of(delta), dy.scalar_type());
      write_rows(at::bmm(d_scores.flatten(1, 2), keys_of(in_.keys, band)), dx.slice(1, 0, num_heads), band);
      keys_of(d_keys_and_values[0], band).add_(at::bmm(d_scores.flatten(1, 2).mT(), queries));
      keys_of(d_keys_and_values[1], band).add_(at::bmm(probabilities.flatten(1, 2).mT(), dy_rows));
    }
    dx.slice(1, num_heads).copy_(d_kv);
    return dx;
  }

  Qkv in_;
  const BandSoftmax& softmax_;
  float scale_;
  float softcap_;
  Tensor output_;
  Tensor logsumexp_;
  Tensor seen_;
  std::vector<Band> bands_;
};

}  // namespace

Qkv split_qkv(const Tensor& qkv, std::int64_t num_kv_heads) {
  const Tensors parts = qkv.split_with_sizes({qkv.size(1) - 2 * num_kv_heads, num_kv_heads, num_kv_heads}, 1);
  return {parts[0], parts[1], parts[2]};
}

Tensor BandSoftmax::forward(const ScoreBand& band, at::ScalarType dtype) const {
  cap_scores(band);
  const Tensor scores = mask_scores(band);
  const Tensor logsumexp = scores.logsumexp(3);
  by_kv_head(band.logsumexp, scores.size(0)).copy_(logsumexp);
  return scores.sub_(logsumexp.unsqueeze(3)).exp_().to(dtype);
}

std::pair<Tensor, Tensor> BandSoftmax::backward(const ScoreBand& band, const Tensor& d_probabilities,
                                                const Tensor& delta, at::ScalarType dtype) const {
  const auto per_row = [&](const Tensor& x) { return by_kv_head(x, band.scores.size(0)).unsqueeze(3); };
  const Tensor d_scores = d_probabilities.sub_(per_row(delta)).mul_(band.scale);
  const Tensor capped = cap_scores(band);
  if (band.softcap > 0) d_scores.mul_(capped.div(band.softcap).square_().neg_().add_(1));
  const Tensor probabilities = mask_scores(band).sub_(per_row(band.logsumexp)).exp_();
  return {probabilities.to(dtype), d_scores.mul_(probabilities).to(dtype)};
}

const BandSoftmax& reference_band_softmax() {
  static const BandSoftmax kReference;
  return kReference;
}

AttentionPass blockwise_attention(const Qkv& qkv, const std::vector<std::int64_t>& lengths,
                                  const AttentionOptions& options, const BandSoftmax& softmax) {
  return BlockwiseAttention(qkv, lengths, options, softmax).forward();
}

}  // namespace trainyard
