#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu_delta_conv.h"
#include "kernels/delta_rule.h"

// One chunk of the gated delta rule on one thread, in the terms of delta_scan.h. Tiles are fp32, and their padding is
// zero: a padding token has β = g = 0, and so changes nothing.

namespace trainyard::cpu {

using PerToken = std::array<float, kChunk>;

/// `count` is a multiple of kGrain.
template <typename Lanes>
float padded_dot(Lanes, const float* a, const float* b, Index count) {
  using Vectors = Simd<Lanes::value>;
  typename Vectors::Floats sums{};
  for (Index i = 0; i < count; i += Lanes::value) sums += Vectors::load_bits(a + i) * Vectors::load_bits(b + i);
  return Vectors::sum(sums);
}

inline void scale_to(const float* from, float scale, float* to, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) to[i] = scale * from[i];
}

inline void add_scaled(const float* from, float scale, float* to, Index count) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) to[i] += scale * from[i];
}

/// What the value heads of one key head share in a chunk. Queries and keys are stacked, so one matmul serves both.
struct KeyChunk {
  explicit KeyChunk(Index key_dim)
      : qk(2 * kChunk, key_dim), key_columns(key_dim, kChunk), scores(2 * kChunk, kChunk) {}

  Span tokens{};
  Index rows = 0;  ///< The tokens with their padding. The keys start at this row.
  Buffer qk;
  Buffer key_columns;  ///< Kᵀ
  Buffer scores;       ///< Q·Kᵀ and K·Kᵀ
  std::array<float, 2 * kChunk> inverse_norms{};
};

struct ValueChunk {
  ValueChunk(Index key_dim, Index value_dim)
      : state(key_dim, value_dim),
        reads(2 * kChunk, value_dim),
        values(kChunk, value_dim),
        updates(kChunk, value_dim),
        output(kChunk, value_dim),
        decay(kChunk, kChunk),
        attention(kChunk, kChunk),
        mixing(kChunk, kChunk) {}

  Buffer state;   ///< Before the chunk.
  Buffer reads;   ///< Q·S and K·S
  Buffer values;  ///< V, and after the forward pass V - γ·K·S.
  Buffer updates;
  Buffer output;
  Buffer decay;
  Buffer attention;
  Buffer mixing;
  PerToken beta{};
  PerToken g{};
  PerToken gamma{};
};

struct ChunkGradients {
  ChunkGradients(Index key_dim, Index value_dim)
      : qk(2 * kChunk, key_dim),
        scores(2 * kChunk, kChunk),
        reads(2 * kChunk, value_dim),
        values(kChunk, value_dim),
        pairs(2 * kChunk, kChunk),
        qk_columns(key_dim, 2 * kChunk),
        transposed_state(value_dim, key_dim),
        transposed(std::max(value_dim, kChunk), 2 * kChunk) {}

  // Summed over the value heads.
  Buffer qk;
  Buffer scores;

  // Of one value head.
  Buffer reads;  ///< On entry, its first rows are the output's gradient.
  Buffer values;
  PerToken beta{};
  PerToken g{};

  // Temporaries.
  Buffer pairs;
  Buffer qk_columns;
  Buffer transposed_state;
  Buffer transposed;
};

class ChunkMaths {
 public:
  ChunkMaths(VectorUnit unit, Index key_dim, Index value_dim)
      : unit_(unit),
        dk_(padded(key_dim)),
        dv_(padded(value_dim)),
        query_scale_(1 / std::sqrt(static_cast<float>(key_dim))),
        written_(kChunk, value_dim) {}

  void normalize(KeyChunk& keys) const {
    with_instructions(unit_, [&](auto lanes) {
      for (Index i = 0; i < 2 * keys.rows; ++i) {
        float* const row = keys.qk.at(i);
        keys.inverse_norms[i] = 1 / std::sqrt(padded_dot(lanes, row, row, dk_) + kDeltaRuleL2Eps);
        scale_to(row, keys.inverse_norms[i] * (i < keys.rows ? query_scale_ : 1), row, dk_);
      }
    });
  }

  void score(const KeyChunk& keys) const {
    transpose(keys.qk.from(keys.rows), keys.rows, dk_, keys.key_columns);
    set(keys.scores, keys.qk, keys.key_columns, {2 * keys.rows, dk_, keys.rows});
  }

  /// `next_state` may be the chunk's own.
  void forward(const KeyChunk& keys, ValueChunk& chunk, Tile next_state) const {
    const Index rows = keys.rows;
    set(chunk.reads, keys.qk, chunk.state, {2 * rows, dk_, dv_});
    with_instructions(unit_, [&](auto lanes) {
      apply_decay(keys, chunk);
      for (Index i = 0; i < rows; ++i) {
        add_scaled(chunk.reads.at(rows + i), -chunk.gamma[i], chunk.values.at(i), dv_);
        scale_to(chunk.values.at(i), chunk.beta[i], chunk.updates.at(i), dv_);
        substitute(lanes, chunk.updates, i, {0, i}, [&](Index j) { return chunk.beta[i] * chunk.mixing.at(i)[j]; });
        scale_to(chunk.reads.at(i), chunk.gamma[i], chunk.output.at(i), dv_);
      }
      decay_updates(chunk, rows);
      scale_to(chunk.state.first, chunk.gamma[rows - 1], next_state.first, dk_ * dv_);
    });
    add(chunk.output, chunk.attention, chunk.updates, {rows, rows, dv_});
    add(next_state, keys.key_columns, written_, {dk_, rows, dv_});
  }

  /// forward() for one token, in place on a state of [key_dim, value_dim] without padding. It needs no score().
  void step(const KeyChunk& keys, const ValueChunk& chunk, View<Fp32> state, Index key_dim) const {
    with_instructions(unit_, [&](auto) {
      const Index width = state.row_stride;
      const float gamma = element::exponential(chunk.g[0]);
      const float* const key = keys.qk.at(keys.rows);
      float* const update = chunk.values.first;
      for (Index i = 0; i < key_dim; ++i) add_scaled(state[i], -gamma * key[i], update, width);
      std::fill_n(chunk.output.first, dv_, 0.F);
      for (Index i = 0; i < key_dim; ++i) {
        scale_to(state[i], gamma, state[i], width);
        add_scaled(update, chunk.beta[0] * key[i], state[i], width);
        add_scaled(state[i], keys.qk.first[i], chunk.output.first, width);
      }
    });
  }

  void begin_backward(const KeyChunk& keys, const ChunkGradients& d) const {
    transpose(keys.qk, 2 * keys.rows, dk_, d.qk_columns);
    d.qk.clear();
    d.scores.clear();
  }

  /// Turns `d_state` from the gradient of the state after the chunk into that of the state before it.
  void backward(const KeyChunk& keys, const ValueChunk& chunk, ChunkGradients& d, Tile d_state) const {
    const Index rows = keys.rows;
    // The gradient of U, and after the substitution that of β·(V - γ·K·S).
    const Tile d_updates = d.reads.from(rows);
    set(d_updates, keys.qk.from(rows), d_state, {rows, dk_, dv_});
    transpose(d_state, dk_, dv_, d.transposed_state);
    SpanGradients spans;
    with_instructions(unit_, [&](auto lanes) {
      decay_updates(chunk, rows);
      for (Index i = 0; i < rows; ++i) {
        spans.from_token[i] = padded_dot(lanes, d_updates.at(i), written_.at(i), dv_);
        scale_to(d_updates.at(i), chunk.decay.at(rows - 1)[i], d_updates.at(i), dv_);
      }
      scale_to(d_state.first, chunk.gamma[rows - 1], d_state.first, dk_ * dv_);
      spans.from_start = padded_dot(lanes, d_state.first, chunk.state.first, dk_ * dv_);
    });
    add(d.qk.from(rows), written_, d.transposed_state, {rows, dv_, dk_});
    transpose(chunk.attention, rows, rows, d.transposed);
    add(d_updates, d.transposed, d.reads, {rows, rows, dv_});
    with_instructions(unit_, [&](auto lanes) {
      for (Index i = rows - 2; i >= 0; --i) {
        substitute(lanes, d_updates, i, {i + 1, rows - i - 1},
                   [&](Index j) { return chunk.beta[j] * chunk.mixing.at(j)[i]; });
      }
    });
    transpose(chunk.updates, rows, dv_, d.transposed);
    set(d.pairs, d.reads, d.transposed, {2 * rows, dv_, rows});
    with_instructions(unit_, [&](auto lanes) {
      for (Index i = rows - 1; i >= 0; --i) token_backward(lanes, chunk, d, spans, rows, i);
    });
    transpose(chunk.state, dk_, dv_, d.transposed_state);
    add(d.qk, d.reads, d.transposed_state, {2 * rows, dv_, dk_});
    add(d_state, d.qk_columns, d.reads, {dk_, 2 * rows, dv_});
  }

  /// Leaves the gradient of the queries and keys before their normalization in `d.qk`.
  void end_backward(const KeyChunk& keys, const ChunkGradients& d) const {
    const Index rows = keys.rows;
    add(d.qk, d.scores, keys.qk.from(rows), {2 * rows, rows, dk_});
    transpose(d.scores, 2 * rows, rows, d.transposed);
    add(d.qk.from(rows), d.transposed, keys.qk, {rows, 2 * rows, dk_});
    with_instructions(unit_, [&](auto lanes) {
      for (Index i = 0; i < 2 * rows; ++i) {
        const float scale = i < rows ? query_scale_ : 1;
        float* const gradient = d.qk.at(i);
        add_scaled(keys.qk.at(i), -padded_dot(lanes, gradient, keys.qk.at(i), dk_) / (scale * scale), gradient, dk_);
        scale_to(gradient, scale * keys.inverse_norms[i], gradient, dk_);
      }
    });
  }

 private:
  /// The gradients of the logarithms of the decays that end at the current token or later, by where they begin.
  struct SpanGradients {
    PerToken from_token{};
    float from_start = 0;
  };

  static void set(Tile c, Tile a, Tile b, Dims dims) { tile_matmul<Fp32>(a, b, c, dims, Result::kOverwrite); }
  static void add(Tile c, Tile a, Tile b, Dims dims) { tile_matmul<Fp32>(a, b, c, dims, Result::kAccumulate); }

  void transpose(Tile from, Index rows, Index columns, Tile to) const {
    with_instructions(unit_, [&](auto lanes) {
      WordReader<decltype(lanes)::value, Fp32, Fp32, true>{from.view(), rows, columns}.transpose_to(to);
    });
  }

  static void apply_decay(const KeyChunk& keys, ValueChunk& chunk) {
    const auto rows = static_cast<int>(keys.rows);
    // Each span of g is summed by itself. A difference of running sums would lose a small span after a large g.
    PerToken spans{};
    float from_start = 0;
    for (int i = 0; i < rows; ++i) {
      const float g = chunk.g[i];
      from_start += g;
      chunk.gamma[i] = element::exponential(from_start);
      float* const decay = chunk.decay.at(i);
      float* const attention = chunk.attention.at(i);
      float* const mixing = chunk.mixing.at(i);
      const float* const query_scores = keys.scores.at(i);
      const float* const key_scores = keys.scores.at(rows + i);
#pragma omp simd
      for (int j = 0; j < rows; ++j) {
        spans[j] += j < i ? g : 0;
        const float factor = element::exponential(spans[j]);
        decay[j] = j <= i ? factor : 0;
        attention[j] = decay[j] * query_scores[j];
        mixing[j] = (j < i ? factor : 0) * key_scores[j];
      }
    }
  }

  /// Sets `written_` to what is left of U at the chunk's end.
  void decay_updates(const ValueChunk& chunk, Index rows) const {
    for (Index i = 0; i < rows; ++i) scale_to(chunk.updates.at(i), chunk.decay.at(rows - 1)[i], written_.at(i), dv_);
  }

  /// One row of a triangular solve: x[row] -= Σ factor(j)·x[j], over the `solved` rows.
  template <typename Lanes, typename Factor>
  void substitute(Lanes, Tile x, Index row, Span solved, const Factor& factor) const {
    using Vectors = Simd<Lanes::value>;
    Index column = 0;
    const auto in_blocks = [&]<int Count>(std::integral_constant<int, Count>) {
      for (; column + Count * Lanes::value <= dv_; column += Count * Lanes::value) {
        std::array<typename Vectors::Register, Count> sums;
        for (int v = 0; v < Count; ++v) sums[v].lanes = Vectors::load_bits(x.at(row) + column + v * Lanes::value);
        for (Index j = solved.first; j < solved.end(); ++j) {
          const float scale = factor(j);
          const float* const other = x.at(j) + column;
          for (int v = 0; v < Count; ++v) sums[v].lanes -= scale * Vectors::load_bits(other + v * Lanes::value);
        }
        for (int v = 0; v < Count; ++v) Vectors::store(sums[v].lanes, x.at(row) + column + v * Lanes::value);
      }
    };
    in_blocks(std::integral_constant<int, 8>());
    in_blocks(std::integral_constant<int, 1>());
  }

  /// The elementwise gradients of token i, from last to first. Turns its rows of `d.reads` into the gradient of
  /// `reads`.
  template <typename Lanes>
  void token_backward(Lanes lanes, const ValueChunk& chunk, ChunkGradients& d, SpanGradients& spans, Index rows,
                      Index i) const {
    const float beta = chunk.beta[i];
    const float* const d_attention = d.pairs.at(i);
    const float* const d_lower = d.pairs.at(rows + i);
    float* const d_written = d.reads.at(rows + i);
    d.beta[i] =
        padded_dot(lanes, d_written, chunk.values.at(i), dv_) - padded_dot(lanes, d_lower, chunk.mixing.at(i), rows);
    scale_to(d_written, beta, d.values.at(i), dv_);
    scale_to(d_written, -beta * chunk.gamma[i], d_written, dv_);
    scale_to(d.reads.at(i), chunk.gamma[i], d.reads.at(i), dv_);
    spans.from_start += padded_dot(lanes, d.reads.at(i), chunk.reads.at(i), dv_) +
                        padded_dot(lanes, d_written, chunk.reads.at(rows + i), dv_);

    const float* const decay = chunk.decay.at(i);
    const float* const attention = chunk.attention.at(i);
    const float* const mixing = chunk.mixing.at(i);
    float* const d_query_scores = d.scores.at(i);
    float* const d_key_scores = d.scores.at(rows + i);
    PerToken is_earlier;
    const auto token = static_cast<int>(i);
    const auto count = static_cast<int>(rows);
#pragma omp simd
    for (int j = 0; j < count; ++j) {
      is_earlier[j] = j < token ? 1.F : 0.F;
      const float d_mixing = -beta * d_lower[j] * is_earlier[j];
      d_query_scores[j] += d_attention[j] * decay[j];
      d_key_scores[j] += d_mixing * decay[j];
      spans.from_token[j] += d_attention[j] * attention[j] + d_mixing * mixing[j];
    }
    d.g[i] = spans.from_start + padded_dot(lanes, spans.from_token.data(), is_earlier.data(), rows);
  }

  VectorUnit unit_;
  Index dk_;  ///< key_dim, padded.
  Index dv_;
  float query_scale_;
  Buffer written_;
};

}  // namespace trainyard::cpu
