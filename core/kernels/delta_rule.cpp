#include "kernels/delta_rule.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/index_select.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <utility>

#include "kernels/delta_scan.h"

namespace trainyard {
namespace {

using Indices = std::vector<std::int64_t>;

/// Returns 1 / √(scale·Σx² + eps) over the last dimension.
Tensor inverse_norm(const Tensor& x, double scale, double eps) {
  const Tensor norm = at::linalg_vector_norm(x, 2, -1, /*keepdim=*/true);
  return (norm * norm).mul_(scale).add_(eps).rsqrt_();
}

/// Turns the gradient of `normalized`, which is x·inverse, into that of x, in place.
void norm_backward(const Tensor& gradient, const Tensor& normalized, const Tensor& inverse, double scale) {
  gradient.addcmul_(normalized, (gradient * normalized).sum(-1, /*keepdim=*/true), -scale).mul_(inverse);
}

Tensor silu_backward_in_place(Tensor gradient, const Tensor& x) { return at::silu_backward_out(gradient, gradient, x); }

/// The causal convolution. It puts conv_width - 1 rows of history before each sample, so that a tap is one shifted view
/// of all samples.
class PackedConv {
 public:
  PackedConv(const DeltaRuleInputs& inputs, std::span<const std::int64_t> lengths)
      : x_(inputs.projected.slice(1, 0, inputs.shape.conv_channels())),
        taps_(inputs.weights.conv.flatten(1).t().to(at::kFloat).contiguous()),
        gap_(inputs.shape.conv_width - 1),
        windows_(x_.size(0) + (std::ssize(lengths) - 1) * gap_) {
    Indices sources;
    Indices starts;
    Indices tails;
    for (std::int64_t history = x_.size(0); const std::int64_t length : lengths) {
      for (std::int64_t i = 0; i < gap_; ++i) sources.push_back(history++);
      for (std::int64_t i = 0; i < length; ++i) {
        sources.push_back(std::ssize(starts));
        starts.push_back(std::ssize(sources) - 1 - gap_);
      }
      tails.insert(tails.end(), sources.end() - gap_, sources.end());
    }
    sources_ = to_device(sources, x_.device());
    starts_ = to_device(starts, x_.device());
    tails_ = std::move(tails);
  }

  /// `history`, if it is defined, has the gap before each sample, and receives each sample's last rows.
  [[nodiscard]] Tensor forward(const Tensor& history = {}) const {
    const Tensor spaced = spaced_inputs(history);
    const Tensor sums = spaced.narrow(0, 0, windows_) * taps_[0];
    for (std::int64_t tap = 1; tap <= gap_; ++tap) sums.addcmul_(spaced.narrow(0, tap, windows_), taps_[tap]);
    return sums.index_select(0, starts_);
  }

  /// Writes the input's gradient to `dx`, and accumulates into `weight_gradient` if that is defined.
  void backward(Tensor dy, const Tensor& dx, const Tensor& weight_gradient) const {
    // The rows of the gaps read a zero row.
    const Tensor rows = sources_.clamp_max(dy.size(0));
    dy = at::cat({dy, at::zeros({1, dy.size(1)}, dy.options())});
    const Tensor spaced = at::zeros({windows_ + 2 * gap_, dy.size(1)}, dy.options());
    Tensor filled = spaced.narrow(0, 0, windows_ + gap_);
    at::index_select_out(filled, std::exchange(dy, {}), 0, rows);
    const Tensor d_sums = spaced.narrow(0, gap_, windows_);
    if (weight_gradient.defined()) {
      const Tensor inputs = spaced_inputs({});
      for (std::int64_t tap = 0; tap <= gap_; ++tap) {
        weight_gradient.flatten(1).select(1, tap).add_((d_sums * inputs.narrow(0, tap, windows_)).sum(0));
      }
    }
    const Tensor sums = d_sums * taps_[gap_];
    for (std::int64_t i = 1; i <= gap_; ++i) sums.addcmul_(spaced.narrow(0, gap_ + i, windows_), taps_[gap_ - i]);
    dx.copy_(sums.index_select(0, starts_));
  }

 private:
  [[nodiscard]] Tensor spaced_inputs(const Tensor& history) const {
    const Tensor gaps = history.defined() ? history.flatten(0, 1).to(x_.dtype())
                                          : at::zeros({std::ssize(tails_), x_.size(1)}, x_.options());
    const Tensor rows = at::cat({x_, gaps});
    if (history.defined()) history.copy_(rows.index_select(0, to_device(tails_, x_.device())).view_as(history));
    return rows.index_select(0, sources_);
  }

  Tensor x_;
  Tensor taps_;  ///< [conv_width, channels]
  std::int64_t gap_;
  std::int64_t windows_;
  Tensor sources_;  ///< For each spaced row, its row among the tokens followed by the histories.
  Tensor starts_;   ///< The spaced row where each token's window starts.
  Indices tails_;   ///< The sources of each sample's last rows.
};

/// The steps around the recurrence, on [tokens, heads, features].
class Layer {
 public:
  explicit Layer(const DeltaRuleInputs& inputs)
      : inputs_(inputs), shape_(inputs.shape), query_scale_(1 / std::sqrt(static_cast<double>(shape_.key_dim))) {}

  [[nodiscard]] DeltaOperands operands(Tensor convolved) const {
    at::silu_(convolved);
    const Tensor qk = queries_and_keys(convolved);
    qk.mul_(inverse_norm(qk, 1, kDeltaRuleL2Eps));
    return {qk.slice(1, 0, shape_.num_key_heads).mul_(query_scale_), qk.slice(1, shape_.num_key_heads),
            values(convolved), beta(), at::softplus(biased_rate()).mul_(rate_scale())};
  }

  /// Returns the gradient of the convolution's output, and writes those of b and a to `dx`.
  [[nodiscard]] Tensor operands_backward(DeltaOperands d, const Tensor& convolved, const Tensor& dx,
                                         const DeltaRuleWeights& gradients) const {
    const Tensor written = beta();
    rate(dx, 0).copy_(d.beta * written * (1 - written));
    const Tensor d_softplus = d.g * rate_scale();
    const Tensor biased = biased_rate();
    const Tensor d_biased = d_softplus * biased.sigmoid();
    rate(dx, 1).copy_(d_biased);
    if (gradients.dt_bias.defined()) gradients.dt_bias.add_(d_biased.sum(0).squeeze(1));
    if (gradients.a_log.defined()) gradients.a_log.add_((d_softplus * at::softplus(biased)).sum(0).squeeze(1));

    const Tensor gradient = at::cat({d.q.mul_(query_scale_).flatten(1), d.k.flatten(1), d.v.flatten(1)}, 1);
    d = {};
    const Tensor qk = at::silu(queries_and_keys(convolved));
    const Tensor inverse = inverse_norm(qk, 1, kDeltaRuleL2Eps);
    norm_backward(queries_and_keys(gradient), qk.mul_(inverse), inverse, 1);
    return silu_backward_in_place(gradient, convolved);
  }

  [[nodiscard]] Tensor gated_norm(const Tensor& o) const {
    o.mul_(inverse_norm(o, mean_scale(), inputs_.norm_eps)).mul_(inputs_.weights.norm);
    return o.mul_(at::silu(gate(inputs_.projected).to(at::kFloat))).flatten(1).to(inputs_.projected.dtype());
  }

  /// Returns the gradient of `o`, and writes that of z to `dx`.
  [[nodiscard]] Tensor gated_norm_backward(const Tensor& o, const Tensor& dy, const Tensor& dx,
                                           const Tensor& weight_gradient) const {
    const Tensor inverse = inverse_norm(o, mean_scale(), inputs_.norm_eps);
    o.mul_(inverse);
    const Tensor z = gate(inputs_.projected).to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
    gate(dx).copy_(silu_backward_in_place((o * inputs_.weights.norm).mul_(dy.view_as(o)), z));
    Tensor gradient = z;
    at::silu_(gradient).mul_(dy.view_as(o));
    if (weight_gradient.defined()) weight_gradient.add_((gradient * o).flatten(0, 1).sum(0));
    norm_backward(gradient.mul_(inputs_.weights.norm), o, inverse, mean_scale());
    return gradient;
  }

 private:
  [[nodiscard]] Tensor queries_and_keys(const Tensor& x) const {
    return x.slice(1, 0, 2 * shape_.key_size()).unflatten(1, {-1, shape_.key_dim});
  }
  [[nodiscard]] Tensor value_heads(const Tensor& x, std::int64_t first) const {
    return x.narrow(1, first, shape_.value_size()).unflatten(1, {-1, shape_.value_dim});
  }
  [[nodiscard]] Tensor values(const Tensor& x) const { return value_heads(x, 2 * shape_.key_size()); }
  [[nodiscard]] Tensor gate(const Tensor& x) const { return value_heads(x, shape_.conv_channels()); }
  /// 0 is b, and 1 is a.
  [[nodiscard]] Tensor rate(const Tensor& x, std::int64_t which) const {
    return x.narrow(1, shape_.first_rate() + which * shape_.num_value_heads, shape_.num_value_heads).unsqueeze(2);
  }
  [[nodiscard]] Tensor beta() const { return rate(inputs_.projected, 0).to(at::kFloat).sigmoid(); }
  [[nodiscard]] Tensor biased_rate() const { return rate(inputs_.projected, 1) + inputs_.weights.dt_bias.unsqueeze(1); }
  [[nodiscard]] Tensor rate_scale() const { return inputs_.weights.a_log.exp().neg_().unsqueeze(1); }
  [[nodiscard]] double mean_scale() const { return 1 / static_cast<double>(shape_.value_dim); }

  const DeltaRuleInputs& inputs_;
  DeltaRuleShape shape_;
  double query_scale_;
};

/// Sequences that all have one new token, or all have more.
struct SequenceGroup {
  Indices tokens;
  Indices lengths;
  Indices slots;
  Indices new_slots;  ///< Of the sequences that have nothing cached.
};

Tensor extend_group(const DeltaRuleInputs& inputs, const SequenceGroup& group, const Tensor& cache) {
  const DeltaRuleShape& shape = inputs.shape;
  const std::int64_t count = std::ssize(group.slots);
  if (!group.new_slots.empty()) cache.index_fill_(0, to_device(group.new_slots, cache.device()), 0);
  const Tensor slots = to_device(group.slots, cache.device());
  const Tensor cached_states = cache.slice(1, 0, shape.state_elements());
  const Tensor cached_history = cache.slice(1, shape.state_elements());

  const Layer layer(inputs);
  const Tensor history = cached_history.index_select(0, slots);
  DeltaOperands operands = layer.operands(
      PackedConv(inputs, group.lengths).forward(history.view({count, shape.conv_width - 1, shape.conv_channels()})));
  cached_history.index_copy_(0, slots, history);
  const Tensor states = cached_states.index_select(0, slots).view({count, -1, shape.key_dim, shape.value_dim});
  const Tensor o = group.lengths.front() == 1 ? delta_step(operands, states)
                                              : DeltaScan(std::move(operands), group.lengths, states).output();
  cached_states.index_copy_(0, slots, states.flatten(1));
  return layer.gated_norm(o);
}

}  // namespace

DeltaRuleResult DeltaRuleKernels::forward(const DeltaRuleInputs& inputs, std::span<const std::int64_t> lengths) const {
  const Layer layer(inputs);
  DeltaOperands operands = layer.operands(PackedConv(inputs, lengths).forward());
  const Tensor o = DeltaScan(std::move(operands), lengths).output();
  return {layer.gated_norm(o)};
}

Tensor DeltaRuleKernels::backward(const DeltaRuleInputs& inputs, std::span<const std::int64_t> lengths,
                                  const Tensor& /*saved*/, const Tensor& dy, const DeltaRuleWeights& gradients) const {
  const Layer layer(inputs);
  const PackedConv conv(inputs, lengths);
  Tensor dx = at::empty(inputs.projected.sizes(), inputs.projected.options());
  // Separate statements, so that each step's temporaries are freed before the next.
  DeltaOperands operands = layer.operands(conv.forward());
  DeltaScan scan(std::move(operands), lengths);
  Tensor gradient = layer.gated_norm_backward(scan.output(), dy, dx, gradients.norm);
  operands = std::move(scan).backward(std::move(gradient));
  gradient = layer.operands_backward(std::move(operands), conv.forward(), dx, gradients);
  conv.backward(std::move(gradient), dx.slice(1, 0, inputs.shape.conv_channels()), gradients.conv);
  return dx;
}

Tensor DeltaRuleKernels::extend(const DeltaRuleInputs& inputs, std::span<const CachedSequence> sequences,
                                const Tensor& states) const {
  // A sequence that decodes would otherwise be padded to a whole chunk.
  SequenceGroup decoding;
  SequenceGroup prefilling;
  for (std::int64_t token = 0; const CachedSequence& sequence : sequences) {
    SequenceGroup& group = sequence.count == 1 ? decoding : prefilling;
    for (std::int64_t i = 0; i < sequence.count; ++i) group.tokens.push_back(token++);
    group.lengths.push_back(sequence.count);
    group.slots.push_back(sequence.slot);
    if (sequence.cached == 0) group.new_slots.push_back(sequence.slot);
  }
  if (decoding.slots.empty() || prefilling.slots.empty()) {
    return extend_group(inputs, decoding.slots.empty() ? prefilling : decoding, states);
  }
  Tensor y = at::empty({inputs.projected.size(0), inputs.shape.value_size()}, inputs.projected.options());
  for (const SequenceGroup* group : {&decoding, &prefilling}) {
    const Tensor tokens = to_device(group->tokens, y.device());
    DeltaRuleInputs own = inputs;
    own.projected = inputs.projected.index_select(0, tokens);
    y.index_copy_(0, tokens, extend_group(own, *group, states));
  }
  return y;
}

}  // namespace trainyard
