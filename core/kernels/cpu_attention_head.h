#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/attention.h"
#include "kernels/cpu_threads.h"
#include "kernels/cpu_tiles.h"
#include "kernels/element_maths.h"

namespace trainyard::cpu {

/// AttentionOptions for one query head.
struct Scoring {
  Index window;  ///< 0 for causal attention without a window, and negative for bidirectional attention.
  float scale;
  float cap;          ///< Of the unscaled scores. 0 for none.
  const float* sink;  ///< Null for none. The later heads' sinks follow it.

  static Scoring of(const AttentionOptions& options, Index head_dim, Index head) {
    const float scale = options.scale_for(head_dim);
    return {options.window, scale, static_cast<float>(options.softcap) / scale,
            options.sinks.defined() ? options.sinks.const_data_ptr<float>() + head : nullptr};
  }

  void apply_cap(float* scores, Index count) const {
    const float limit = cap;
#pragma omp simd
    for (Index i = 0; i < count; ++i) scores[i] = element::soft_cap(scores[i], limit);
  }
};

/// One query head of one sequence. Each view has one row of `head_dim` per token.
template <typename Type>
struct Head {
  View<Type> queries;
  View<Type> keys;
  View<Type> values;
  View<Type> output;
  float* logsumexp;   ///< One per query, saved for the backward pass. May be null without one.
  Index num_queries;  ///< The queries belong to the last tokens of the keys' sequence.
  Index num_keys;
  Index head_dim;
  Scoring scoring;
};

template <typename Type>
struct HeadGradients {
  View<Type> output;
  View<Type> queries;
  View<Fp32> keys;
  View<Fp32> values;
  float* sink;  ///< Each query's term of the sink's gradient. Null without a sink.
};

/// Flash attention on the CPU: it computes one tile of scores at a time with an online softmax, and skips fully masked
/// tiles. A tile has one row per key and one column per query, so that the softmax vectorizes. As on a GPU, scores and
/// sums are fp32, and bf16 matmuls take the probabilities rounded to bf16.
template <int Lanes, typename Word, typename Type>
class HeadAttention {
 public:
  explicit HeadAttention(const Head<Type>& head)
      : head_(head),
        dim_(head.head_dim),
        scale_(head.scoring.scale),
        keys_(pack_rows(head.keys)),
        queries_(padded_words<Word>(dim_), kTile),
        sums_(dim_, kTile),
        scores_(kTile, kTile),
        packed_scores_(kTile, kTile),
        rows_(kTile, dim_) {}

  void forward() const {
    const Buffer value_columns = pack_columns(head_.values);
    for (Index first = 0; first < head_.num_queries; first += kTile) {
      const Span queries = load_queries(first);
      PerQuery running_max;
      running_max.fill(std::numeric_limits<float>::lowest());
      PerQuery total{};
      for_each_key_tile(queries, [&](Span keys) {
        online_softmax(keys, queries, running_max, total);
        add_to_sums(value_columns, scores_, keys, queries);
      });
      transpose_sums(queries);
      for (Index q = 0; q < queries.count; ++q) {
        if (head_.scoring.sink != nullptr) total[q] += std::exp(*head_.scoring.sink - scale_ * running_max[q]);
        write_rows(rows_.view().from(q), head_.output.from(first + q), 1, dim_, 1 / total[q]);
        if (head_.logsumexp != nullptr) head_.logsumexp[first + q] = scale_ * running_max[q] + std::log(total[q]);
      }
    }
    release_matrix_unit();
  }

  void backward(const HeadGradients<Type>& gradients) const {
    const Buffer values = pack_rows(head_.values);
    const Buffer key_columns = pack_columns(head_.keys);
    const Buffer d_keys(head_.num_keys, dim_);
    const Buffer d_values(head_.num_keys, dim_);
    d_keys.clear();
    d_values.clear();
    const Buffer d_scores(kTile, kTile);
    const Buffer query_rows(kTile, dim_);
    const Buffer dy_rows(kTile, dim_);
    const Buffer dy_columns(padded_words<Word>(dim_), kTile);
    for (Index first = 0; first < head_.num_queries; first += kTile) {
      const Span queries = load_queries(first);
      const View<Type> dy = gradients.output.from(first);
      right(head_.queries.from(first), queries.count, dim_, query_rows);
      right(dy, queries.count, dim_, dy_rows);
      right(dy.transposed(), dim_, queries.count, dy_columns);
      PerQuery logsumexp{};
      std::copy_n(head_.logsumexp + first, queries.count, logsumexp.begin());
      PerQuery delta{};
      for (Index q = 0; q < queries.count; ++q) delta[q] = dot(dy[q], head_.output[first + q]);
      for (Index q = 0; gradients.sink != nullptr && q < queries.count; ++q) {
        gradients.sink[first + q] = -std::exp(*head_.scoring.sink - logsumexp[q]) * delta[q];
      }

      for_each_key_tile(queries, [&](Span keys) {
        tile_matmul<Word>(values.from(keys.first), dy_columns, d_scores, {keys.count, dim_, queries.count},
                          Result::kOverwrite);
        softmax_backward(keys, queries, logsumexp, delta, d_scores);
        add_to_keys(d_values, scores_, dy_rows, keys, queries);
        add_to_keys(d_keys, d_scores, query_rows, keys, queries);
        add_to_sums(key_columns, d_scores, keys, queries);
      });
      transpose_sums(queries);
      write_rows(rows_.view(), gradients.queries.from(first), queries.count, dim_, scale_);
    }
    release_matrix_unit();
    write_rows(d_keys.view(), gradients.keys, head_.num_keys, dim_, scale_);
    write_rows(d_values.view(), gradients.values, head_.num_keys, dim_);
  }

 private:
  static constexpr Index kTile = 64;
  static constexpr std::integral_constant<int, Lanes> kLanes{};
  using PerQuery = std::array<float, kTile>;

  // Packing is called from many places, and these keep one copy of its code.
  template <typename From>
  static void left(View<From> from, Index height, Index depth, Tile to) {
    with_instructions(kLanes, [&](auto) { pack_left<Lanes, Word>(from, height, depth, to); });
  }

  template <typename From>
  static void right(View<From> from, Index depth, Index width, Tile to) {
    with_instructions(kLanes, [&](auto) { pack_right<Lanes, Word>(from, depth, width, to); });
  }

  /// Packs keys or values as a left operand.
  [[nodiscard]] Buffer pack_rows(View<Type> tokens) const {
    Buffer packed(head_.num_keys, padded_words<Word>(dim_));
    left(tokens, head_.num_keys, dim_, packed);
    return packed;
  }

  /// Packs the transpose of each tile of keys or values as a left operand.
  [[nodiscard]] Buffer pack_columns(View<Type> tokens) const {
    Buffer packed(divide_up(head_.num_keys, kTile) * padded(dim_), padded_words<Word>(kTile));
    for (Index first = 0; first < head_.num_keys; first += kTile) {
      left(tokens.from(first).transposed(), dim_, std::min(kTile, head_.num_keys - first),
           packed.from(first / kTile * padded(dim_)));
    }
    return packed;
  }

  [[nodiscard]] Span load_queries(Index first) const {
    const Span queries = Span{first, kTile}.within({0, head_.num_queries});
    right(head_.queries.from(first).transposed(), dim_, queries.count, queries_);
    sums_.clear();
    return queries;
  }

  /// sums += (keys or values)ᵀ·weights, for a tile of weights.
  void add_to_sums(const Buffer& columns, const Buffer& weights, Span keys, Span queries) const {
    right(weights.view(), keys.count, padded(queries.count), packed_scores_);
    tile_matmul<Word>(columns.from(keys.first / kTile * padded(dim_)), packed_scores_, sums_,
                      {dim_, keys.count, queries.count}, Result::kAccumulate);
  }

  /// sum += weights·rows, for a tile of weights and a packed row per query.
  void add_to_keys(const Buffer& sum, const Buffer& weights, const Buffer& rows, Span keys, Span queries) const {
    left(weights.view(), keys.count, padded(queries.count), packed_scores_);
    tile_matmul<Word>(packed_scores_, rows, sum.from(keys.first), {keys.count, queries.count, dim_},
                      Result::kAccumulate);
  }

  void transpose_sums(Span queries) const {
    WordReader<Lanes, Fp32, Fp32, true>{sums_.view(), padded(dim_), padded(queries.count)}.transpose_to(rows_);
  }

  /// Calls `use` once for each tile of keys that the queries attend to, with the capped, masked and unscaled scores in
  /// `scores_`.
  template <typename Use>
  void for_each_key_tile(Span queries, const Use& use) const {
    constexpr float kMasked = -std::numeric_limits<float>::infinity();
    const Index window = head_.scoring.window;
    const Index position = head_.num_keys - head_.num_queries + queries.first;
    const Index span = window > 0 ? window : head_.num_keys + kTile;
    const Index end = window < 0 ? head_.num_keys : position + queries.count;
    for (Index first = std::max<Index>(0, position - span + 1) / kTile * kTile; first < end; first += kTile) {
      const Span keys{first, std::min(kTile, end - first)};
      tile_matmul<Word>(keys_.from(first), queries_, scores_, {keys.count, dim_, queries.count}, Result::kOverwrite);
      for (Index k = 0; head_.scoring.cap > 0 && k < keys.count; ++k) {
        head_.scoring.apply_cap(scores_.at(k), padded(queries.count));
      }
      for (Index k = 0; window >= 0 && k < keys.count; ++k) {
        const auto begin = static_cast<int>(first + k - position);
        const auto stop = static_cast<int>(std::min(begin + span, kTile));
        if (begin <= 0 && stop == kTile) continue;
        float* const scores = scores_.at(k);
#pragma omp simd
        for (int q = 0; q < kTile; ++q) scores[q] = (q >= begin) == (q < stop) ? scores[q] : kMasked;
      }
      use(keys);
    }
  }

  /// Exponentiates the scores relative to the running max, and rescales the earlier sums to the new max.
  void online_softmax(Span keys, Span queries, PerQuery& running_max, PerQuery& total) const {
    const Index columns = padded(queries.count);
    const float scale = scale_;
    PerQuery factor = running_max;
    for (Index k = 0; k < keys.count; ++k) {
      const float* const scores = scores_.at(k);
#pragma omp simd
      for (Index q = 0; q < columns; ++q) running_max[q] = scores[q] > running_max[q] ? scores[q] : running_max[q];
    }
#pragma omp simd
    for (Index q = 0; q < columns; ++q) {
      factor[q] = element::exponential(scale * (factor[q] - running_max[q]));
      total[q] *= factor[q];
    }
    for (Index i = 0; i < dim_; ++i) {
      float* const sums = sums_.at(i);
#pragma omp simd
      for (Index q = 0; q < columns; ++q) sums[q] *= factor[q];
    }
    for (Index k = 0; k < keys.count; ++k) {
      float* const scores = scores_.at(k);
#pragma omp simd
      for (Index q = 0; q < columns; ++q) {
        scores[q] = element::exponential(scale * (scores[q] - running_max[q]));
        total[q] += scores[q];
      }
    }
  }

  /// Turns the scores into probabilities, and `gradients` from theirs into those of the scaled scores.
  void softmax_backward(Span keys, Span queries, const PerQuery& logsumexp, const PerQuery& delta,
                        const Buffer& gradients) const {
    const Index columns = padded(queries.count);
    const float scale = scale_;
    const float cap = head_.scoring.cap;
    for (Index k = 0; k < keys.count; ++k) {
      float* const probabilities = scores_.at(k);
      float* const row = gradients.at(k);
      if (cap > 0) {
#pragma omp simd
        for (Index q = 0; q < columns; ++q) {
          const float slope = element::soft_cap_slope(probabilities[q], cap);
          probabilities[q] = element::exponential(scale * probabilities[q] - logsumexp[q]);
          row[q] = probabilities[q] * (row[q] - delta[q]) * slope;
        }
        continue;
      }
#pragma omp simd
      for (Index q = 0; q < columns; ++q) {
        probabilities[q] = element::exponential(scale * probabilities[q] - logsumexp[q]);
        row[q] = probabilities[q] * (row[q] - delta[q]);
      }
    }
  }

  [[nodiscard]] float dot(const Type::Bits* a, const Type::Bits* b) const {
    using Vectors = Simd<Lanes>;
    typename Vectors::Floats partial{};
    Index i = 0;
    for (; i + Lanes <= dim_; i += Lanes) {
      partial += Vectors::template load<Type>(a + i) * Vectors::template load<Type>(b + i);
    }
    float sum = Vectors::sum(partial);
    for (; i < dim_; ++i) sum += Type::to_float(a[i]) * Type::to_float(b[i]);
    return sum;
  }

  Head<Type> head_;
  Index dim_;
  float scale_;
  Buffer keys_;
  Buffer queries_;  ///< One tile's queries, one per column.
  Buffer sums_;     ///< For those queries: the output, or in the backward pass dQ.
  Buffer scores_;
  Buffer packed_scores_;
  Buffer rows_;  ///< The transpose of the sums.
};

}  // namespace trainyard::cpu
