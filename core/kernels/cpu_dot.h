#pragma once

#include <vector>

#include "kernels/cpu_vectors.h"

// Dot products of a few fp32 queries with many rows that are read once, where they are. Generation spends most of its
// time on these, limited by memory bandwidth.

namespace trainyard::cpu {

constexpr int kMaxQueries = 4;

/// Calls `use` with `count`, from 1 to kMaxQueries, as a constant.
template <int Max = kMaxQueries, typename Use>
void with_query_count(Index count, const Use& use) {
  if constexpr (Max > 1) {
    if (count < Max) return with_query_count<Max - 1>(count, use);
  }
  use(std::integral_constant<int, Max>());
}

/// A few zeroed fp32 rows, each aligned to a cache line.
class SmallRows {
 public:
  SmallRows(Index rows, Index columns) : stride_(round_up(columns, kLine)), lines_(rows * stride_ / kLine) {}

  [[nodiscard]] View<Fp32> view() { return {reinterpret_cast<float*>(lines_.data()), stride_}; }

 private:
  static constexpr Index kLine = 16;
  struct alignas(64) Line {
    std::array<float, kLine> values;
  };

  Index stride_;
  std::vector<Line> lines_;
};

/// Memory is fastest when it is read as one stream, and requested this far ahead.
constexpr Index kPrefetchBytes = 2560;

inline void prefetch_ahead(const void* address) {
  __builtin_prefetch(static_cast<const char*>(address) + kPrefetchBytes);
}

/// Requests the start of a stream, which prefetch_ahead() never reaches.
inline void prefetch_start(const void* address) {
  for (Index offset = 0; offset < kPrefetchBytes; offset += 64) {
    __builtin_prefetch(static_cast<const char*>(address) + offset);
  }
}

/// Returns each query's products with a row, summed down to one vector.
template <int Lanes, int Queries, typename Type>
auto partial_dot_products(View<Fp32> queries, const typename Type::Bits* row, Index depth) {
  using Vectors = Simd<Lanes>;
  // Two sums per query hide the latency of the additions.
  std::array<typename Vectors::Register, Queries> even{};
  std::array<typename Vectors::Register, Queries> odd{};
  for (Index k = 0; k < depth; k += Index{2} * Lanes) {
    prefetch_ahead(row + k);
    if constexpr (sizeof(*row) * Lanes >= 64) prefetch_ahead(row + k + Lanes);
    const auto first = Vectors::template load<Type>(row + k);
    const auto second = Vectors::template load<Type>(row + k + Lanes);
#pragma GCC unroll 4
    for (int q = 0; q < Queries; ++q) {
      even[q].lanes += first * Vectors::load_bits(queries[q] + k);
      odd[q].lanes += second * Vectors::load_bits(queries[q] + k + Lanes);
    }
  }
#pragma GCC unroll 4
  for (int q = 0; q < Queries; ++q) even[q].lanes += odd[q].lanes;
  return even;
}

/// sums[q][row] += queries[q] · rows[row], for `count` rows of `depth` elements. It adds zeros up to a whole vector
/// beyond `count`.
template <int Lanes, int Queries, typename Type>
void add_dot_products(View<Fp32> queries, View<Type> rows, Index count, Index depth, View<Fp32> sums) {
  using Vectors = Simd<Lanes>;
  const Index vector_depth = depth - depth % (Index{2} * Lanes);
  for (Index first = 0; first < count; first += Lanes) {
    std::array<typename Vectors::Square, Queries> squares;
    for (Index row = 0; row < Lanes; ++row) {
      const bool exists = first + row < count;
      const auto partial =
          partial_dot_products<Lanes, Queries, Type>(queries, rows[first + row], exists ? vector_depth : 0);
#pragma GCC unroll 4
      for (int q = 0; q < Queries; ++q) squares[q][row] = partial[q];
    }
    for (int q = 0; q < Queries; ++q) {
      Vectors::store(Vectors::load_bits(sums[q] + first) + Vectors::row_sums(squares[q]), sums[q] + first);
    }
  }
  for (Index i = 0; vector_depth < depth && i < Queries * count; ++i) {
    const Index q = i % Queries;
    const Index row = i / Queries;
    for (Index k = vector_depth; k < depth; ++k) sums[q][row] += queries[q][k] * Type::to_float(rows[row][k]);
  }
}

/// sums[q] += Σ weights[q][row]·rows[row], for `count` rows of `width` elements.
template <int Lanes, int Queries, typename Type>
void add_weighted_rows(View<Fp32> weights, View<Type> rows, Index count, Index width, View<Fp32> sums) {
  using Vectors = Simd<Lanes>;
  // As many vectors per query as stay in registers.
  constexpr Index kVectors = Lanes == 16 ? 4 : 2;
  Index column = 0;
  for (; column + kVectors * Lanes <= width; column += kVectors * Lanes) {
    std::array<typename Vectors::Register, Queries * kVectors> partial{};
    for (Index row = 0; row < count; ++row) {
#pragma GCC unroll 4
      for (Index v = 0; v < kVectors; ++v) {
        prefetch_ahead(rows[row] + column + v * Lanes);
        const auto values = Vectors::template load<Type>(rows[row] + column + v * Lanes);
#pragma GCC unroll 4
        for (int q = 0; q < Queries; ++q) partial[q * kVectors + v].lanes += weights[q][row] * values;
      }
    }
#pragma GCC unroll 16
    for (Index i = 0; i < Queries * kVectors; ++i) {
      float* const sum = sums[i / kVectors] + column + i % kVectors * Lanes;
      Vectors::store(Vectors::load_bits(sum) + partial[i].lanes, sum);
    }
  }
  for (Index i = 0; column < width && i < Queries * count; ++i) {
    const Index q = i % Queries;
    const Index row = i / Queries;
    for (Index rest = column; rest < width; ++rest) sums[q][rest] += weights[q][row] * Type::to_float(rows[row][rest]);
  }
}

}  // namespace trainyard::cpu
