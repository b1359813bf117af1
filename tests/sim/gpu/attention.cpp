#include "attention.h"

#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_backward.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include <cmath>
#include <limits>

#include "machine.h"

namespace sim {
namespace {

using at::Tensor;

/// The arguments of the flash and memory-efficient kernels, in one form.
struct Problem {
  explicit Problem(const Arguments& given)
      : is_flash(given.schema.name().starts_with("aten::_flash")),
        is_backward(given.schema.name().ends_with("backward")),
        query(given.tensor("query")),
        key(given.tensor("key")),
        offsets(given.tensor(is_flash ? "cum_seq_q" : "cu_seqlens_q")),
        key_starts(given.tensor(is_flash ? "cum_seq_k" : "cu_seqlens_k")),
        key_counts(given.tensor(is_flash ? "seqused_k" : "seqlen_k")),
        scale(given["scale"].toOptional<double>().value_or(1 / std::sqrt(query.size(-1)))) {
    // The memory-efficient kernel's mask types: 0 none, 1 causal from the top left, 2 from the bottom right.
    const std::int64_t mask = is_flash ? 2 * given["is_causal"].toBool() : given["custom_mask_type"].toInt();
    is_causal = mask != 0;
    aligns_ends = mask == 2;
    const std::int64_t window =
        given[is_flash ? "window_size_left" : "window_size"].toOptional<std::int64_t>().value_or(-1);
    // Flash attention's window excludes the query's own key, and the memory-efficient kernel's includes it.
    earlier_keys = is_flash ? window : window - 1;
  }

  bool is_flash;
  bool is_backward;
  Tensor query;  ///< [batch,] tokens, heads, head_dim.
  Tensor key;
  Tensor offsets;  ///< Of packed samples.
  Tensor key_starts;
  Tensor key_counts;  ///< If undefined, a sample's keys end where the next one's start.
  double scale;
  bool is_causal = false;
  bool aligns_ends = false;
  std::int64_t earlier_keys = -1;  ///< Negative for all.

  [[nodiscard]] std::int64_t samples() const { return offsets.defined() ? offsets.numel() - 1 : query.size(0); }

  /// A view of one sample, as [heads, tokens, head_dim].
  [[nodiscard]] Tensor sample_of(const Tensor& x, std::int64_t sample) const {
    if (!offsets.defined()) return x[sample].transpose(0, 1);
    const Tensor packed = x.dim() == 4 ? x[0] : x;
    return packed.slice(0, offsets[sample].item<int>(), offsets[sample + 1].item<int>()).transpose(0, 1);
  }

  /// The same for keys and values.
  [[nodiscard]] Tensor keys_of(const Tensor& x, std::int64_t sample) const {
    if (!offsets.defined()) return sample_of(x, sample);
    const int first = key_starts[sample].item<int>();
    const int count =
        key_counts.defined() ? key_counts[sample].item<int>() : key_starts[sample + 1].item<int>() - first;
    return (x.dim() == 4 ? x[0] : x).narrow(0, first, count).transpose(0, 1);
  }

  [[nodiscard]] Tensor scores(const Tensor& queries, const Tensor& keys, const Tensor& bias) const {
    Tensor scores = queries.bmm(keys.mT()).mul_(scale);
    if (bias.defined()) scores.add_(bias);
    const Tensor unseen = at::full({queries.size(1), keys.size(1)}, -std::numeric_limits<float>::infinity());
    const std::int64_t own_key = aligns_ends ? keys.size(1) - queries.size(1) : 0;
    if (is_causal) scores.add_(unseen.triu(own_key + 1));
    if (earlier_keys >= 0) scores.add_(unseen.tril(own_key - earlier_keys - 1));
    return scores;
  }

  /// The log-sum-exp of packed samples is [heads, tokens] in flash attention. In the memory-efficient kernel it is
  /// [samples, heads, tokens], padded to a multiple of 32 tokens. Without offsets it is not simulated.
  [[nodiscard]] Tensor empty_logsumexp(const Arguments& given) const {
    if (!offsets.defined() || is_backward || (!is_flash && !given["compute_log_sumexp"].toBool())) return {};
    constexpr float kPadding = std::numeric_limits<float>::infinity();
    if (is_flash) return at::full({query.size(-2), query.size(-3)}, kPadding);
    return at::full({samples(), query.size(-2), (given["max_seqlen_q"].toInt() + 31) / 32 * 32}, kPadding);
  }

  void store_logsumexp(const Tensor& all, std::int64_t sample, const Tensor& own) const {
    (is_flash ? all : all[sample]).narrow(1, is_flash ? offsets[sample].item<int>() : 0, own.size(1)).copy_(own);
  }
};

void check_offsets(const Problem& problem, const Arguments& given) {
  const Tensor& offsets = problem.offsets;
  if (!offsets.defined()) return;
  const std::int64_t longest = given[problem.is_flash ? "max_q" : "max_seqlen_q"].toInt();
  if (offsets[0].item<int>() != 0 || offsets[-1].item<int>() != problem.query.size(-3) ||
      offsets.diff().max().item<int>() > longest) {
    fail("illegal launch: attention's offsets do not fit its tokens or its longest sample");
  }
  if (problem.key_counts.defined() &&
      (problem.key_counts.numel() != problem.samples() ||
       problem.key_counts.max().item<int>() > given[problem.is_flash ? "max_k" : "max_seqlen_k"].toInt())) {
    fail("illegal launch: attention's key counts do not fit its samples or its longest sample");
  }
}

void check_cudnn(const char* kind) { TORCH_CHECK(!has_fault(kind), "cuDNN Frontend error: No execution plans."); }

auto cudnn_forward(const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>& bias,
                   bool /*computes_log_sums*/, double dropout, bool is_causal, bool returns_mask,
                   std::optional<double> scale) {
  if (bias && bias->defined()) fail("cuDNN's attention with a bias is not simulated");
  check_cudnn("cudnn-forward");
  return at::_scaled_dot_product_flash_attention(query, key, value, dropout, is_causal, returns_mask, scale);
}

auto cudnn_backward(const Tensor& dy, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& out,
                    const Tensor& log_sums, const Tensor& seed, const Tensor& seed_offset, const Tensor& /*bias*/,
                    const Tensor& query_offsets, const Tensor& key_offsets, c10::SymInt queries, c10::SymInt keys,
                    double dropout, bool is_causal, std::optional<double> scale) {
  check_cudnn("cudnn-backward");
  return at::_scaled_dot_product_flash_attention_backward_symint(dy, query, key, value, out, log_sums, query_offsets,
                                                                 key_offsets, std::move(queries), std::move(keys),
                                                                 dropout, is_causal, seed, seed_offset, scale);
}

}  // namespace

bool is_attention(const c10::FunctionSchema& schema) {
  return schema.name().starts_with("aten::_flash_attention") || schema.name().starts_with("aten::_efficient_attention");
}

double attention_flops(const Arguments& arguments) {
  const Problem problem(arguments);
  auto keys = static_cast<double>(problem.key.size(-3));
  if (problem.offsets.defined()) {
    // The lengths are tensor values, which may not be simulated. Assumes a length halfway between the mean and the max.
    const std::int64_t longest = arguments[problem.is_flash ? "max_q" : "max_seqlen_q"].toInt();
    keys = (keys / static_cast<double>(problem.samples()) + static_cast<double>(longest)) / 2;
  }
  if (problem.is_causal) keys /= 2;
  if (problem.earlier_keys >= 0) keys = std::min(keys, static_cast<double>(problem.earlier_keys + 1));
  // These kernels reach about two thirds of a matmul's FLOP/s.
  return 1.5 * (problem.is_backward ? 10 : 4) * static_cast<double>(problem.query.numel()) * keys;
}

std::vector<c10::IValue> attention_values(const Arguments& arguments) {
  const Problem problem(arguments);
  if (arguments["dropout_p"].toDouble() != 0) fail("dropout inside attention is not simulated");
  check_offsets(problem, arguments);
  const Tensor value = arguments.tensor("value");
  const Tensor bias = arguments.tensor("bias");
  const std::int64_t group = problem.query.size(-2) / problem.key.size(-2);
  const std::array results = {at::zeros_like(problem.query), at::zeros_like(problem.key), at::zeros_like(value)};
  const Tensor logsumexp = problem.empty_logsumexp(arguments);
  for (std::int64_t sample = 0; sample < problem.samples(); ++sample) {
    const auto own = [&](const Tensor& x) { return problem.sample_of(x, sample); };
    const auto own_keys = [&](const Tensor& x) { return problem.keys_of(x, sample); };
    const Tensor queries = own(problem.query);
    const Tensor keys = own_keys(problem.key).repeat_interleave(group, 0);
    const Tensor values = own_keys(value).repeat_interleave(group, 0);
    const Tensor scores = problem.scores(queries, keys, bias.defined() ? bias[sample] : bias);
    const Tensor weights = scores.softmax(2);
    if (logsumexp.defined()) problem.store_logsumexp(logsumexp, sample, scores.logsumexp(2));
    if (!problem.is_backward) {
      own(results[0]).copy_(weights.bmm(values));
      continue;
    }
    const Tensor dy = own(arguments.values.front().toTensor());
    const Tensor along_output = dy.mul(own(arguments.tensor("out"))).sum(2, /*keepdim=*/true);
    const Tensor d_scores = weights.mul(dy.bmm(values.mT()).sub(along_output)).mul_(problem.scale);
    own(results[0]).copy_(d_scores.bmm(keys));
    own_keys(results[1]).copy_(d_scores.mT().bmm(queries).unflatten(0, {-1, group}).sum(1));
    own_keys(results[2]).copy_(weights.mT().bmm(dy).unflatten(0, {-1, group}).sum(1));
  }
  if (!problem.is_backward) return {results[0], logsumexp};
  return {results[0], results[1], results[2]};
}

void replace_cudnn_attention() {
  auto& library = *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CUDA, __FILE__, __LINE__);
  library.impl("_scaled_dot_product_cudnn_attention", &cudnn_forward);
  library.impl("_scaled_dot_product_cudnn_attention_backward", &cudnn_backward);
}

}  // namespace sim
