#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/cpu_delta_chunk.h"

namespace trainyard::cpu {

/// The forward pass saves the state after every this many tokens. The backward pass recomputes one such segment at a
/// time, so its temporaries stay near the core's cache and do not grow with the sample.
constexpr Index kSegment = 512;

/// What all tasks of one call read. The tensors are fp32.
struct DeltaCall {
  const DeltaRuleInputs& inputs;
  VectorUnit unit;
  Tensor taps;  ///< [conv_width, conv_channels]
  Tensor norm;  ///< Padded with zeros.
};

/// One task's own sums, which start as zeros.
struct WeightSums {
  float* taps;     ///< Null if the convolution is frozen.
  float* dt_bias;  ///< By value head, like the next.
  float* a_log;
  float* norm;
};

/// One key head and its value heads, in one sample.
class HeadGroup {
 public:
  /// `history` is the convolution's inputs before the sample, or null if they are zero.
  HeadGroup(const DeltaCall& call, Span tokens, Index key_head, float* history = nullptr)
      : call_(call),
        shape_(call.inputs.shape),
        tokens_(tokens),
        key_head_(key_head),
        heads_(shape_.group_size()),
        first_head_(key_head * heads_),
        maths_(call.unit, shape_.key_dim, shape_.value_dim),
        gate_(zero_buffer(kChunk, shape_.value_dim)),
        rates_(2 * kChunk, heads_) {
    convs_.reserve(2 + heads_);
    for (Index i = 0; i < 2 + heads_; ++i) {
      const Span span = channels(i);
      convs_.emplace_back(call.unit, columns(call.inputs.projected, span), span.count,
                          by_channel(call.taps.data_ptr<float>(), span), shape_.conv_width, by_channel(history, span));
    }
  }

  /// `saved` receives the states of all heads after each segment but the last.
  void forward(const Tensor& y, float* saved) {
    Chunk chunk = new_chunk();
    load_states(chunk, nullptr);
    for (Index first = 0; first < tokens_.count; first += kChunk) {
      if (first > 0 && first % kSegment == 0)
        save_states(chunk, saved + (first / kSegment - 1) * shape_.state_elements());
      run(first, chunk, chunk);
      write_output(chunk, y);
    }
  }

  /// `cache` is the sequence's row of the cache, which is only written if `is_new`.
  void extend(const Tensor& y, float* cache, bool is_new) {
    Chunk chunk = new_chunk();
    if (tokens_.count == 1 && !is_new) {
      load(0, chunk);
      for (Index head = 0; head < heads_; ++head) {
        maths_.step(chunk.keys, chunk.heads[head], state_in(cache, head), shape_.key_dim);
      }
      write_output(chunk, y);
    } else {
      load_states(chunk, is_new ? nullptr : cache);
      for (Index first = 0; first < tokens_.count; first += kChunk) {
        run(first, chunk, chunk);
        write_output(chunk, y);
      }
      save_states(chunk, cache);
    }
    for (Index i = 0; i < 2 + heads_; ++i) {
      convs_[i].save_history(chunk.keys.tokens.count, by_channel(cache + shape_.state_elements(), channels(i)));
    }
  }

  void backward(const Tensor& dy, const Tensor& dx, float* saved, const WeightSums& sums) {
    std::vector<Chunk> chunks;
    // The last one only receives the state after a segment.
    const Index count = divide_up(std::min(tokens_.count, kSegment), kChunk) + 1;
    chunks.reserve(count);
    for (Index i = 0; i < count; ++i) chunks.push_back(new_chunk());
    Backward pass{dy, dx, sums, {shape_.key_dim, shape_.value_dim}, zero_buffer(kChunk, shape_.value_dim)};
    for (Index i = 0; i < 2 + heads_; ++i)
      pass.d_conv_sums.push_back(zero_buffer(kChunk + shape_.conv_width, channels(i).count));
    for (Index head = 0; head < heads_; ++head) pass.d_states.push_back(zero_buffer(shape_.key_dim, shape_.value_dim));

    for (Index segment = (tokens_.count - 1) / kSegment; segment >= 0; --segment) {
      load_states(chunks.front(), segment > 0 ? saved + (segment - 1) * shape_.state_elements() : nullptr);
      const Index used = divide_up(std::min(tokens_.count - segment * kSegment, kSegment), kChunk);
      for (Index i = 0; i < used; ++i) run(segment * kSegment + i * kChunk, chunks[i], chunks[i + 1]);
      for (Index i = used - 1; i >= 0; --i) chunk_backward(chunks[i], pass);
    }
  }

 private:
  struct Chunk {
    KeyChunk keys;
    std::vector<ValueChunk> heads;
  };

  struct Backward {
    const Tensor& dy;
    const Tensor& dx;
    WeightSums sums;
    ChunkGradients d;
    Buffer dy_rows;
    std::vector<Buffer> d_conv_sums;
    std::vector<Buffer> d_states;
  };

  [[nodiscard]] Chunk new_chunk() const {
    Chunk chunk{KeyChunk(shape_.key_dim)};
    chunk.heads.reserve(heads_);
    for (Index head = 0; head < heads_; ++head) chunk.heads.emplace_back(shape_.key_dim, shape_.value_dim);
    return chunk;
  }

  [[nodiscard]] Columns columns(const Tensor& matrix, Span span) const {
    return {call_.unit, matrix, tokens_.first, span};
  }
  [[nodiscard]] Span value_span(Index first, Index head) const {
    return {first + (first_head_ + head) * shape_.value_dim, shape_.value_dim};
  }
  /// Of convolution i: the queries', the keys', and then each value head's.
  [[nodiscard]] Span channels(Index i) const {
    if (i < 2) return {i * shape_.key_size() + key_head_ * shape_.key_dim, shape_.key_dim};
    return value_span(2 * shape_.key_size(), i - 2);
  }
  /// 0 is b, and 1 is a.
  [[nodiscard]] Span rate_span(Index which) const {
    return {shape_.first_rate() + which * shape_.num_value_heads + first_head_, heads_};
  }
  [[nodiscard]] View<Fp32> by_channel(float* matrix, Span span) const {
    return {matrix == nullptr ? nullptr : matrix + span.first, shape_.conv_channels()};
  }
  [[nodiscard]] View<Fp32> state_in(float* states, Index head) const {
    return {states + (first_head_ + head) * shape_.key_dim * shape_.value_dim, shape_.value_dim};
  }
  [[nodiscard]] float weight_of(const Tensor& weight, Index head) const {
    return weight.const_data_ptr<float>()[first_head_ + head];
  }

  /// Null stands for zeros.
  void load_states(const Chunk& chunk, float* states) const {
    for (Index head = 0; head < heads_; ++head) {
      const Buffer& state = chunk.heads[head].state;
      state.clear();
      if (states != nullptr) widen_rows(state_in(states, head), state.view(), shape_.key_dim, shape_.value_dim);
    }
  }

  void save_states(const Chunk& chunk, float* states) const {
    for (Index head = 0; head < heads_; ++head) {
      widen_rows(chunk.heads[head].state.view(), state_in(states, head), shape_.key_dim, shape_.value_dim);
    }
  }

  void load_rates(Span tokens) const {
    for (const Index which : {0, 1})
      columns(call_.inputs.projected, rate_span(which)).load(tokens, rates_.from(which * kChunk));
  }

  /// Computes the recurrence's operands.
  void load(Index first, Chunk& chunk) const {
    KeyChunk& keys = chunk.keys;
    keys.tokens = {first, std::min(kChunk, tokens_.count - first)};
    keys.rows = padded(keys.tokens.count);
    convs_[0].forward(keys.tokens, keys.qk);
    convs_[1].forward(keys.tokens, keys.qk.from(keys.rows));
    maths_.normalize(keys);
    load_rates(keys.tokens);
    for (Index head = 0; head < heads_; ++head) {
      ValueChunk& values = chunk.heads[head];
      convs_[2 + head].forward(keys.tokens, values.values);
      values.beta = values.g = {};
      const float scale = -std::exp(weight_of(call_.inputs.weights.a_log, head));
      const float bias = weight_of(call_.inputs.weights.dt_bias, head);
      for (Index i = 0; i < keys.tokens.count; ++i) {
        values.beta[i] = element::sigmoid(rates_.at(i)[head]);
        const float rate = rates_.at(kChunk + i)[head] + bias;
        values.g[i] = scale * (std::max(rate, 0.F) + std::log1p(std::exp(-std::abs(rate))));
      }
    }
  }

  /// Leaves the new states in `next`, which may be `chunk`.
  void run(Index first, Chunk& chunk, const Chunk& next) const {
    load(first, chunk);
    maths_.score(chunk.keys);
    for (Index head = 0; head < heads_; ++head) maths_.forward(chunk.keys, chunk.heads[head], next.heads[head].state);
  }

  template <typename Lanes>
  [[nodiscard]] float inverse_rms(Lanes lanes, const float* row) const {
    const float mean = padded_dot(lanes, row, row, gate_.row_stride) / static_cast<float>(shape_.value_dim);
    return 1 / std::sqrt(mean + static_cast<float>(call_.inputs.norm_eps));
  }

  /// The gated norm.
  void write_output(const Chunk& chunk, const Tensor& y) const {
    const Span tokens = chunk.keys.tokens;
    const auto* const weight = call_.norm.const_data_ptr<float>();
    for (Index head = 0; head < heads_; ++head) {
      const Buffer& output = chunk.heads[head].output;
      columns(call_.inputs.projected, value_span(shape_.conv_channels(), head)).load(tokens, gate_);
      with_instructions(call_.unit, [&](auto lanes) {
        for (Index row = 0; row < tokens.count; ++row) {
          float* const o = output.at(row);
          const float* const z = gate_.at(row);
          const float inverse = inverse_rms(lanes, o);
#pragma omp simd
          for (Index i = 0; i < gate_.row_stride; ++i) o[i] *= inverse * weight[i] * z[i] * element::sigmoid(z[i]);
        }
      });
      columns(y, value_span(0, head)).store(output, tokens);
    }
  }

  /// Leaves the output's gradient in `pass.d.reads`.
  void gated_norm_backward(const Chunk& chunk, Index head, const Backward& pass) const {
    const Span tokens = chunk.keys.tokens;
    const Index width = gate_.row_stride;
    const auto* const weight = call_.norm.const_data_ptr<float>();
    float* const d_weight = pass.sums.norm;
    columns(call_.inputs.projected, value_span(shape_.conv_channels(), head)).load(tokens, gate_);
    columns(pass.dy, value_span(0, head)).load(tokens, pass.dy_rows);
    with_instructions(call_.unit, [&](auto lanes) {
      for (Index row = 0; row < tokens.count; ++row) {
        const float* const o = chunk.heads[head].output.at(row);
        const float* const dy = pass.dy_rows.at(row);
        float* const z = gate_.at(row);
        float* const d_o = pass.d.reads.at(row);
        const float inverse = inverse_rms(lanes, o);
#pragma omp simd
        for (Index i = 0; i < width; ++i) {
          const float sigmoid = element::sigmoid(z[i]);
          const float gated = dy[i] * z[i] * sigmoid * inverse;
          d_weight[i] += gated * o[i];
          d_o[i] = gated * weight[i];
          z[i] = dy[i] * weight[i] * o[i] * inverse * silu_slope(z[i], sigmoid);
        }
        const float mean = padded_dot(lanes, d_o, o, width) / static_cast<float>(shape_.value_dim);
        add_scaled(o, -mean * inverse * inverse, d_o, width);
      }
    });
    std::fill(pass.d.reads.at(tokens.count), pass.d.reads.at(chunk.keys.rows), 0.F);
    columns(pass.dx, value_span(shape_.conv_channels(), head)).store(gate_, tokens);
  }

  /// Replaces the head's b and a in `rates_` by their gradients.
  void rates_backward(const Chunk& chunk, Index head, const Backward& pass) const {
    const ValueChunk& values = chunk.heads[head];
    const float scale = -std::exp(weight_of(call_.inputs.weights.a_log, head));
    const float bias = weight_of(call_.inputs.weights.dt_bias, head);
    float d_bias = 0;
    float d_log = 0;
    for (Index i = 0; i < chunk.keys.tokens.count; ++i) {
      rates_.at(i)[head] = pass.d.beta[i] * values.beta[i] * (1 - values.beta[i]);
      float& rate = rates_.at(kChunk + i)[head];
      rate = pass.d.g[i] * scale * element::sigmoid(rate + bias);
      d_bias += rate;
      d_log += pass.d.g[i] * values.g[i];
    }
    pass.sums.dt_bias[first_head_ + head] += d_bias;
    pass.sums.a_log[first_head_ + head] += d_log;
  }

  void conv_backward(Index i, Span tokens, Tile gradient, const Backward& pass) const {
    convs_[i].backward(tokens, gradient, pass.d_conv_sums[i], by_channel(pass.sums.taps, channels(i)));
    columns(pass.dx, channels(i)).store(gradient, tokens);
  }

  void chunk_backward(const Chunk& chunk, Backward& pass) const {
    const Span tokens = chunk.keys.tokens;
    maths_.begin_backward(chunk.keys, pass.d);
    load_rates(tokens);
    for (Index head = 0; head < heads_; ++head) {
      gated_norm_backward(chunk, head, pass);
      maths_.backward(chunk.keys, chunk.heads[head], pass.d, pass.d_states[head]);
      rates_backward(chunk, head, pass);
      conv_backward(2 + head, tokens, pass.d.values, pass);
    }
    maths_.end_backward(chunk.keys, pass.d);
    for (const Index i : {0, 1}) {
      conv_backward(i, tokens, pass.d.qk.from(i * chunk.keys.rows), pass);
      columns(pass.dx, rate_span(i)).store(rates_.from(i * kChunk), tokens);
    }
  }

  const DeltaCall& call_;
  DeltaRuleShape shape_;
  Span tokens_;
  Index key_head_;
  Index heads_;
  Index first_head_;
  ChunkMaths maths_;
  std::vector<HeadConv> convs_;
  Buffer gate_;
  Buffer rates_;  ///< A chunk's b, and from row kChunk its a.
};

}  // namespace trainyard::cpu
