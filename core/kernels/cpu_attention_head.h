#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu_tiles.h"
#include "kernels/element_maths.h"

namespace trainyard::tiles {

/// One query head of one sample. Each view is [tokens, head_dim].
struct Head {
  View queries;
  View keys;
  View values;
  View output;
  float* logsumexp;  ///< One per query, saved for the backward pass.
  Index tokens;
  Index head_dim;
  Index window;  ///< 0 for causal attention without a window, and negative for bidirectional attention.
};

struct HeadGradients {
  View output;
  View queries;
  View keys;
  View values;
};

/// Flash attention on the CPU: it computes one tile of scores at a time with an online softmax, and skips fully masked
/// tiles. A tile has one row per key and one column per query, so that the softmax vectorizes.
template <int Lanes>
class HeadAttention {
 public:
  explicit HeadAttention(const Head& head)
      : head_(head),
        padded_dim_(padded(head.head_dim)),
        scale_(1 / std::sqrt(static_cast<float>(head.head_dim))),
        keys_(head.tokens, head.head_dim),
        values_(head.tokens, head.head_dim),
        queries_(head.head_dim, kTile),
        sums_(head.head_dim, kTile),
        scores_(kTile, kTile) {
    // In the QKV tensor the row stride is so large that rows would evict each other from the cache.
    copy(head.keys, keys_, head.tokens, head.head_dim);
    copy(head.values, values_, head.tokens, head.head_dim);
  }

  void forward() const {
    for (Index first = 0; first < head_.tokens; first += kTile) {
      const Span queries = load_queries(first);
      PerQuery running_max;
      running_max.fill(std::numeric_limits<float>::lowest());
      PerQuery total{};
      for_each_key_tile(queries, [&](Span keys) {
        online_softmax(keys, queries, running_max, total);
        tile_matmul<Lanes>(values_.from(keys.first).transposed(), scores_, sums_,
                           {padded_dim_, keys.count, queries.padded()}, Result::kAccumulate);
      });
      for (Index q = 0; q < queries.count; ++q) {
        copy(sums_.transposed().from(q), head_.output.from(first + q), 1, head_.head_dim, 1 / total[q]);
        head_.logsumexp[first + q] = running_max[q] + std::log(total[q]);
      }
    }
  }

  void backward(const HeadGradients& gradients) const {
    const Matrix d_keys(head_.tokens, head_.head_dim);
    const Matrix d_values(head_.tokens, head_.head_dim);
    const Matrix d_scores(kTile, kTile);
    const Matrix query_rows(kTile, head_.head_dim);
    const Matrix dy_rows(kTile, head_.head_dim);
    const Matrix dy_columns(head_.head_dim, kTile);
    for (Index first = 0; first < head_.tokens; first += kTile) {
      const Span queries = load_queries(first);
      copy(head_.queries.from(first), query_rows, queries.count, head_.head_dim, scale_);
      copy(gradients.output.from(first), dy_rows, queries.count, head_.head_dim);
      copy(dy_rows.transposed(), dy_columns, head_.head_dim, queries.count);
      PerQuery logsumexp{};
      std::copy_n(head_.logsumexp + first, queries.count, logsumexp.begin());
      PerQuery delta{};
      for (Index q = 0; q < queries.count; ++q) delta[q] = dot(dy_rows[q], head_.output[first + q]);

      for_each_key_tile(queries, [&](Span keys) {
        tile_matmul<Lanes>(values_.from(keys.first), dy_columns, d_scores,
                           {keys.padded(), padded_dim_, queries.padded()}, Result::kOverwrite);
        for (Index k = 0; k < keys.count; ++k) {
          float* const probabilities = scores_[k];
          float* const d_row = d_scores[k];
#pragma omp simd
          for (Index q = 0; q < queries.padded(); ++q) {
            probabilities[q] = element::exponential(probabilities[q] - logsumexp[q]);
            d_row[q] = probabilities[q] * (d_row[q] - delta[q]);
          }
        }
        const Dims over_queries{keys.padded(), queries.count, padded_dim_};
        tile_matmul<Lanes>(scores_, dy_rows, d_values.from(keys.first), over_queries, Result::kAccumulate);
        tile_matmul<Lanes>(d_scores, query_rows, d_keys.from(keys.first), over_queries, Result::kAccumulate);
        tile_matmul<Lanes>(keys_.from(keys.first).transposed(), d_scores, sums_,
                           {padded_dim_, keys.count, queries.padded()}, Result::kAccumulate);
      });
      copy(sums_.transposed(), gradients.queries.from(first), queries.count, head_.head_dim, scale_);
    }
    copy(d_keys, gradients.keys, head_.tokens, head_.head_dim);
    copy(d_values, gradients.values, head_.tokens, head_.head_dim);
  }

 private:
  static constexpr Index kTile = 64;
  using PerQuery = std::array<float, kTile>;

  /// A range of tokens. Results for its padding are never used.
  struct Span {
    Index first;
    Index count;

    [[nodiscard]] Index padded() const { return tiles::padded(count); }
  };

  [[nodiscard]] Span load_queries(Index first) const {
    const Span queries{first, std::min(kTile, head_.tokens - first)};
    copy(head_.queries.from(first), queries_.transposed(), queries.count, head_.head_dim, scale_);
    sums_.clear();
    return queries;
  }

  /// Calls `use` once for each tile of keys that the queries attend to, with the masked scores in `scores_`.
  template <typename Use>
  void for_each_key_tile(Span queries, const Use& use) const {
    constexpr float kMasked = -std::numeric_limits<float>::infinity();
    const Index span = head_.window > 0 ? head_.window : head_.tokens;
    const Index end = head_.window < 0 ? head_.tokens : queries.first + queries.count;
    for (Index first = std::max<Index>(0, queries.first - span + 1) / kGrain * kGrain; first < end; first += kTile) {
      const Span keys{first, std::min(kTile, end - first)};
      tile_matmul<Lanes>(keys_.from(first), queries_, scores_, {keys.padded(), padded_dim_, queries.padded()},
                         Result::kOverwrite);
      for (Index k = 0; head_.window >= 0 && k < keys.count; ++k) {
        const Index diagonal = first + k - queries.first;
        std::fill(scores_[k], scores_[k] + std::max<Index>(diagonal, 0), kMasked);
        std::fill(scores_[k] + std::clamp<Index>(diagonal + span, 0, kTile), scores_[k + 1], kMasked);
      }
      use(keys);
    }
  }

  /// Exponentiates the scores relative to the running max, and rescales the earlier sums to the new max.
  void online_softmax(Span keys, Span queries, PerQuery& running_max, PerQuery& total) const {
    const Index columns = queries.padded();
    PerQuery factor = running_max;
    for (Index k = 0; k < keys.count; ++k) {
      const float* const scores = scores_[k];
#pragma omp simd
      for (Index q = 0; q < columns; ++q) running_max[q] = scores[q] > running_max[q] ? scores[q] : running_max[q];
    }
#pragma omp simd
    for (Index q = 0; q < columns; ++q) {
      factor[q] = element::exponential(factor[q] - running_max[q]);
      total[q] *= factor[q];
    }
    for (Index i = 0; i < head_.head_dim; ++i) {
      float* const sums = sums_[i];
#pragma omp simd
      for (Index q = 0; q < columns; ++q) sums[q] *= factor[q];
    }
    for (Index k = 0; k < keys.count; ++k) {
      float* const scores = scores_[k];
#pragma omp simd
      for (Index q = 0; q < columns; ++q) {
        scores[q] = element::exponential(scores[q] - running_max[q]);
        total[q] += scores[q];
      }
    }
  }

  [[nodiscard]] float dot(const float* a, const float* b) const {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < head_.head_dim; ++i) sum += a[i] * b[i];
    return sum;
  }

  Head head_;
  Index padded_dim_;  ///< head_dim, padded.
  float scale_;
  Matrix keys_;
  Matrix values_;
  Matrix queries_;  ///< One tile's scaled queries, one per column.
  Matrix sums_;     ///< For those queries: the output, or in the backward pass dQ.
  Matrix scores_;
};

}  // namespace trainyard::tiles
