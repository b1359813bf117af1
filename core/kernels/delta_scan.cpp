#include "kernels/delta_scan.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace trainyard {
namespace {

using Indices = std::vector<std::int64_t>;
constexpr std::int64_t kTokens = ChunkOrder::kTokens;

Tensor take(Tensor& tensor) { return std::exchange(tensor, {}); }

Tensor row_dots(const Tensor& a, const Tensor& b) { return (a * b).sum(-1, /*keepdim=*/true); }

Tensor lower_ones(const Tensor& like, std::int64_t diagonal) {
  return at::ones({kTokens, kTokens}, like.options()).tril_(diagonal);
}

/// Inverts I + `lower` by doubling the size of the diagonal blocks that are inverted. That is as stable as
/// substitution, unlike a power series, which overflows if keys repeat.
Tensor invert_unit_lower(const Tensor& lower) {
  // For each size of block, the lower left quarters of the blocks twice as large.
  static const std::vector<float> kQuarters = [] {
    std::vector<float> masks;
    for (std::int64_t size = 1; size < kTokens; size *= 2) {
      for (std::int64_t i = 0; i < kTokens * kTokens; ++i) {
        const std::int64_t row = i / kTokens / size;
        masks.push_back(row % 2 == 1 && i % kTokens / size == row - 1 ? -1 : 0);
      }
    }
    return masks;
  }();
  const Tensor quarters = to_device(kQuarters, lower.device()).view({-1, kTokens, kTokens});
  Tensor inverse = lower * quarters[0];
  inverse.diagonal(0, 1, 2).fill_(1);
  for (std::int64_t level = 1; level < quarters.size(0); ++level) {
    const Tensor half = inverse.bmm(lower * quarters[level]);
    inverse = at::baddbmm(inverse, half, inverse);
  }
  return inverse;
}

}  // namespace

ChunkOrder::ChunkOrder(std::span<const std::int64_t> lengths, at::Device device) {
  const std::int64_t samples = std::ssize(lengths);
  Indices firsts(samples);
  std::exclusive_scan(lengths.begin(), lengths.end(), firsts.begin(), std::int64_t{0});
  Indices latest(samples);
  std::iota(latest.begin(), latest.end(), 0);
  Indices active = latest;
  std::ranges::stable_sort(active, std::greater(), [&](std::int64_t sample) { return lengths[sample]; });

  Indices token_at;
  std::vector<float> mask;
  Indices place_of(firsts.back() + lengths.back());
  Indices state_before;
  for (std::int64_t position = 0; !active.empty(); position += kTokens) {
    step_sizes.push_back(std::ssize(active));
    for (const std::int64_t sample : active) {
      state_before.push_back(std::exchange(latest[sample], samples + std::ssize(state_before)));
      for (std::int64_t i = position; i < position + kTokens; ++i) {
        if (i < lengths[sample]) place_of[firsts[sample] + i] = std::ssize(token_at);
        token_at.push_back(firsts[sample] + std::min(i, lengths[sample] - 1));
        mask.push_back(i < lengths[sample] ? 1 : 0);
      }
    }
    std::erase_if(active, [&](std::int64_t sample) { return lengths[sample] <= position + kTokens; });
  }
  const std::int64_t chunks = std::ssize(state_before);
  Indices next_chunk(chunks, chunks);
  for (std::int64_t chunk = samples; chunk < chunks; ++chunk) next_chunk[state_before[chunk] - samples] = chunk;

  tokens = to_device(token_at, device);
  is_token = to_device(mask, device).view({chunks, 1, kTokens, 1});
  places = to_device(place_of, device);
  before = to_device(state_before, device);
  last = to_device(latest, device);
  next = to_device(next_chunk, device);
}

Tensor DeltaScan::to_chunks(const Tensor& x) const {
  const std::int64_t features = x.size(2);
  const Tensor gathered = x.index_select(0, order_.tokens).view({-1, kTokens, x.size(1), 1, features});
  return gathered.permute({0, 2, 3, 1, 4})
      .expand({-1, -1, heads_ / x.size(1), -1, -1})
      .contiguous()
      .view({-1, kTokens, features});
}

Tensor DeltaScan::to_tokens(const Tensor& x) const {
  return x.transpose(1, 2).flatten(0, 1).index_select(0, order_.places);
}

DeltaScan::DeltaScan(DeltaOperands operands, std::span<const std::int64_t> lengths, const Tensor& states)
    : order_(lengths, operands.v.device()), heads_(operands.v.size(1)), key_heads_(operands.k.size(1)) {
  q_ = to_chunks(take(operands.q));
  k_ = to_chunks(take(operands.k));
  v_ = to_chunks(take(operands.v));
  beta_ = without_padding(to_chunks(operands.beta));
  // Each span of g is summed by itself. A difference of running sums would lose a small span after a large g.
  decay_ = lower_ones(v_, 0) * without_padding(to_chunks(operands.g)).mT().contiguous();
  gamma_ = decay_.sum(2, /*keepdim=*/true).exp_();
  decay_ = decay_.matmul(lower_ones(v_, -1)).exp_().tril_();
  mixing_ = k_.bmm(k_.mT()).mul_(decay_).tril_(-1);
  inverse_ = invert_unit_lower(mixing_ * beta_);
  attention_ = q_.bmm(k_.mT()).mul_(decay_);
  updates_ = (inverse_ * beta_.mT()).bmm(v_);
  erased_ = (inverse_ * (beta_ * gamma_).mT()).bmm(k_);
  pass_states_forward(states);
  updates_.baddbmm_(erased_, states_, 1, -1);
}

void DeltaScan::pass_states_forward(const Tensor& states) {
  const std::int64_t starts = order_.step_sizes.front() * heads_;
  const Tensor all = at::empty({starts + k_.size(0), k_.size(2), v_.size(2)}, v_.options());
  Tensor after = all.slice(0, starts);
  {
    const Tensor written_keys = (k_ * decay_to_end()).mT();
    at::bmm_out(after, written_keys, updates_);
    transitions_ = written_keys.bmm(erased_).neg_();
    transitions_.diagonal(0, 1, 2).add_(gamma_.select(1, -1));
  }
  Tensor previous;
  if (states.defined()) {
    by_chunk(all.slice(0, 0, starts)).copy_(states);
    previous = states.index_select(0, order_.before.slice(0, 0, states.size(0))).flatten(0, 1);
  } else {
    all.slice(0, 0, starts).zero_();
  }
  for (std::int64_t first = 0; const std::int64_t chunks : order_.step_sizes) {
    const std::int64_t count = chunks * heads_;
    const Tensor step = after.narrow(0, first, count);
    if (previous.defined()) step.baddbmm_(transitions_.narrow(0, first, count), previous.narrow(0, 0, count));
    previous = step;
    first += count;
  }
  if (states.defined()) states.copy_(by_chunk(all).index_select(0, order_.last));
  states_ = by_chunk(all).index_select(0, order_.before).flatten(0, 1);
}

Tensor DeltaScan::output() const {
  return to_tokens(by_chunk(q_.bmm(states_).mul_(gamma_).baddbmm_(attention_, updates_)));
}

Tensor DeltaScan::pass_states_backward(const Tensor& d_output, const Tensor& d_updates) {
  const std::int64_t total = k_.size(0);
  const Tensor all = at::empty({total + heads_, k_.size(2), v_.size(2)}, v_.options());
  all.slice(0, total).zero_();
  Tensor d_before = all.slice(0, 0, total);
  at::bmm_out(d_before, take(erased_).mT(), d_updates);
  d_before.baddbmm_(q_.mT(), d_output * gamma_, -1, 1);
  // The first step's states are the samples' initial ones, which need no gradient.
  std::int64_t end = total;
  for (std::size_t step = order_.step_sizes.size() - 1; step > 1; --step) {
    const std::int64_t count = order_.step_sizes[step] * heads_;
    end -= count;
    const std::int64_t earlier = end - order_.step_sizes[step - 1] * heads_;
    all.narrow(0, earlier, count).baddbmm_(transitions_.narrow(0, earlier, count).mT(), all.narrow(0, end, count));
  }
  transitions_.reset();
  return by_chunk(all).index_select(0, order_.next).flatten(0, 1);
}

DeltaOperands DeltaScan::backward(Tensor d_output) && {
  d_output = without_padding(to_chunks(d_output));
  Tensor d_updates = attention_.mT().bmm(d_output);
  Tensor d_after = pass_states_backward(d_output, d_updates);
  d_updates.addcmul_(k_.bmm(d_after), decay_to_end());
  Tensor d_k = updates_.bmm(d_after.mT()).mul_(decay_to_end());
  // The gradients of the logarithms of the decays: to the chunk's end, across the chunk, and below from its start.
  const Tensor d_to_end = row_dots(d_k, k_);
  const Tensor d_across = take(d_after).mul_(states_).sum({1, 2}).unsqueeze(1) * gamma_.select(1, -1);

  // The gradient of β·(V - γ·K·S).
  Tensor d_written = take(inverse_).mT().bmm(take(d_updates));
  Tensor d_q = d_output.bmm(states_.mT()).mul_(gamma_);
  Tensor d_read_keys = d_written.bmm(take(states_).mT()).mul_(gamma_);
  const Tensor d_read = row_dots(d_read_keys, k_);
  d_k.addcmul_(take(d_read_keys), beta_, -1);
  const Tensor d_from_start = row_dots(d_q, q_).addcmul_(d_read, beta_, -1);
  d_from_start.select(1, -1).add_(d_across);

  Tensor d_attention = take(d_output).bmm(updates_.mT());
  Tensor d_mixing = d_written.bmm(take(updates_).mT());
  const Tensor d_beta = row_dots(d_written, take(v_)).sub_(d_read).sub_(row_dots(d_mixing, mixing_));
  d_mixing.mul_(-beta_);
  Tensor d_spans = take(attention_).mul_(d_attention).addcmul_(take(mixing_), d_mixing);
  d_spans.slice(1, -1).add_(d_to_end.mT());
  // g[t] is part of the spans from a token before t, or from the start, to a token at t or after it.
  const Tensor d_g = take(d_spans).matmul(lower_ones(k_, -1).t()).add_(d_from_start).tril_().sum(1).unsqueeze(2);

  d_attention.mul_(decay_);
  d_mixing.mul_(take(decay_)).tril_(-1);
  d_q.baddbmm_(d_attention, k_);
  d_k.baddbmm_(take(d_attention).mT(), take(q_));
  d_k.baddbmm_(d_mixing + d_mixing.mT(), take(k_));
  const auto of_key_heads = [&](const Tensor& x) {
    return to_tokens(heads_ == key_heads_ ? by_chunk(x) : by_chunk(x).unflatten(1, {key_heads_, -1}).sum(2));
  };
  return {of_key_heads(take(d_q)), of_key_heads(take(d_k)), to_tokens(by_chunk(take(d_written).mul_(beta_))),
          to_tokens(by_chunk(d_beta)), to_tokens(by_chunk(d_g))};
}

Tensor delta_step(const DeltaOperands& operands, const Tensor& states) {
  const auto as_rows = [&](const Tensor& x) {
    return x.unsqueeze(2).expand({-1, -1, states.size(1) / x.size(1), -1}).reshape({-1, 1, x.size(2)});
  };
  const Tensor k = as_rows(operands.k);
  const Tensor state = states.view({-1, states.size(2), states.size(3)}).mul_(as_rows(operands.g).exp());
  state.addcmul_(k.mT(), (as_rows(operands.v) - k.bmm(state)).mul_(as_rows(operands.beta)));
  return as_rows(operands.q).bmm(state).view(operands.v.sizes());
}

}  // namespace trainyard
