#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu_tiles.h"
#include "kernels/element_maths.h"

namespace trainyard::tiles {

/// One query head of one sample. Each view is [tokens, head width].
struct Head {
  View queries;
  View keys;
  View values;
  View output;
  float* log_sums;  ///< Of each query's exponentials.
  Index tokens;
  Index width;
  Index window;  ///< 0 for all earlier tokens, and below 0 for later ones too.
};

struct HeadGradients {
  View output;
  View queries;
  View keys;
  View values;
};

/// Attention a tile of scores at a time, which leaves out the tiles that no query sees. A tile has a row for each key
/// and a column for each query, so that softmax works on whole vectors.
template <int Lanes>
class HeadAttention {
 public:
  explicit HeadAttention(const Head& head)
      : head_(head),
        width_(padded(head.width)),
        scale_(1 / std::sqrt(static_cast<float>(head.width))),
        keys_(head.tokens, head.width),
        values_(head.tokens, head.width),
        queries_(head.width, kTile),
        sums_(head.width, kTile),
        scores_(kTile, kTile) {
    // In the layer's tensor, rows lie so far apart that they push each other out of the cache.
    copy(head.keys, keys_, head.tokens, head.width);
    copy(head.values, values_, head.tokens, head.width);
  }

  void forward() const {
    for (Index first = 0; first < head_.tokens; first += kTile) {
      const Span queries = load_queries(first);
      PerQuery largest;
      largest.fill(std::numeric_limits<float>::lowest());
      PerQuery total{};
      for_keys_in_reach(queries, [&](Span keys) {
        raise(keys, queries, largest, total);
        multiply<Lanes>(values_.from(keys.first).transposed(), scores_, sums_, {width_, keys.count, queries.padded()},
                        Result::kAdds);
      });
      for (Index q = 0; q < queries.count; ++q) {
        copy(sums_.transposed().from(q), head_.output.from(first + q), 1, head_.width, 1 / total[q]);
        head_.log_sums[first + q] = largest[q] + std::log(total[q]);
      }
    }
  }

  void backward(const HeadGradients& gradients) const {
    const Matrix d_keys(head_.tokens, head_.width);
    const Matrix d_values(head_.tokens, head_.width);
    const Matrix d_scores(kTile, kTile);
    const Matrix query_rows(kTile, head_.width);
    const Matrix dy_rows(kTile, head_.width);
    const Matrix dy_columns(head_.width, kTile);
    for (Index first = 0; first < head_.tokens; first += kTile) {
      const Span queries = load_queries(first);
      copy(head_.queries.from(first), query_rows, queries.count, head_.width, scale_);
      copy(gradients.output.from(first), dy_rows, queries.count, head_.width);
      copy(dy_rows.transposed(), dy_columns, head_.width, queries.count);
      PerQuery log_sums{};
      std::copy_n(head_.log_sums + first, queries.count, log_sums.begin());
      PerQuery along_output{};
      for (Index q = 0; q < queries.count; ++q) along_output[q] = dot(dy_rows[q], head_.output[first + q]);

      for_keys_in_reach(queries, [&](Span keys) {
        multiply<Lanes>(values_.from(keys.first), dy_columns, d_scores, {keys.padded(), width_, queries.padded()},
                        Result::kReplaces);
        for (Index k = 0; k < keys.count; ++k) {
          float* const weights = scores_[k];
          float* const slopes = d_scores[k];
#pragma omp simd
          for (Index q = 0; q < queries.padded(); ++q) {
            weights[q] = element::exponential(weights[q] - log_sums[q]);
            slopes[q] = weights[q] * (slopes[q] - along_output[q]);
          }
        }
        const Sides over_queries{keys.padded(), queries.count, width_};
        multiply<Lanes>(scores_, dy_rows, d_values.from(keys.first), over_queries, Result::kAdds);
        multiply<Lanes>(d_scores, query_rows, d_keys.from(keys.first), over_queries, Result::kAdds);
        multiply<Lanes>(keys_.from(keys.first).transposed(), d_scores, sums_, {width_, keys.count, queries.padded()},
                        Result::kAdds);
      });
      copy(sums_.transposed(), gradients.queries.from(first), queries.count, head_.width, scale_);
    }
    copy(d_keys, gradients.keys, head_.tokens, head_.width);
    copy(d_values, gradients.values, head_.tokens, head_.width);
  }

 private:
  static constexpr Index kTile = 64;
  using PerQuery = std::array<float, kTile>;

  /// Of tokens. What is computed for those that pad it is never used.
  struct Span {
    Index first;
    Index count;

    [[nodiscard]] Index padded() const { return tiles::padded(count); }
  };

  [[nodiscard]] Span load_queries(Index first) const {
    const Span queries{first, std::min(kTile, head_.tokens - first)};
    copy(head_.queries.from(first), queries_.transposed(), queries.count, head_.width, scale_);
    sums_.clear();
    return queries;
  }

  /// Calls `use` with each tile in `scores_`.
  template <typename Use>
  void for_keys_in_reach(Span queries, const Use& use) const {
    constexpr float kUnseen = -std::numeric_limits<float>::infinity();
    const Index reach = head_.window > 0 ? head_.window : head_.tokens;
    const Index end = head_.window < 0 ? head_.tokens : queries.first + queries.count;
    for (Index first = std::max<Index>(0, queries.first - reach + 1) / kGrain * kGrain; first < end; first += kTile) {
      const Span keys{first, std::min(kTile, end - first)};
      multiply<Lanes>(keys_.from(first), queries_, scores_, {keys.padded(), width_, queries.padded()},
                      Result::kReplaces);
      for (Index k = 0; head_.window >= 0 && k < keys.count; ++k) {
        const Index own_query = first + k - queries.first;
        std::fill(scores_[k], scores_[k] + std::max<Index>(own_query, 0), kUnseen);
        std::fill(scores_[k] + std::clamp<Index>(own_query + reach, 0, kTile), scores_[k + 1], kUnseen);
      }
      use(keys);
    }
  }

  /// Turns the scores into exponentials, relative to the largest so far, and brings the earlier sums to that level.
  void raise(Span keys, Span queries, PerQuery& largest, PerQuery& total) const {
    const Index columns = queries.padded();
    PerQuery factor = largest;
    for (Index k = 0; k < keys.count; ++k) {
      const float* const scores = scores_[k];
#pragma omp simd
      for (Index q = 0; q < columns; ++q) largest[q] = scores[q] > largest[q] ? scores[q] : largest[q];
    }
#pragma omp simd
    for (Index q = 0; q < columns; ++q) {
      factor[q] = element::exponential(factor[q] - largest[q]);
      total[q] *= factor[q];
    }
    for (Index i = 0; i < head_.width; ++i) {
      float* const sums = sums_[i];
#pragma omp simd
      for (Index q = 0; q < columns; ++q) sums[q] *= factor[q];
    }
    for (Index k = 0; k < keys.count; ++k) {
      float* const scores = scores_[k];
#pragma omp simd
      for (Index q = 0; q < columns; ++q) {
        scores[q] = element::exponential(scores[q] - largest[q]);
        total[q] += scores[q];
      }
    }
  }

  [[nodiscard]] float dot(const float* a, const float* b) const {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < head_.width; ++i) sum += a[i] * b[i];
    return sum;
  }

  Head head_;
  Index width_;  ///< Padded.
  float scale_;
  Matrix keys_;
  Matrix values_;
  Matrix queries_;  ///< Of one tile, scaled, a column each.
  Matrix sums_;     ///< For those: the output, or their gradient.
  Matrix scores_;
};

}  // namespace trainyard::tiles
