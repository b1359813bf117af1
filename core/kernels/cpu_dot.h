#pragma once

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

template <int Lanes, int Queries, int Rows, typename Type>
void add_dot_block(View<Fp32> queries, View<Type> rows, Index depth, View<Fp32> sums) {
  using Vectors = Simd<Lanes>;
  // Far enough ahead to hide the latency of main memory.
  const Index ahead = Rows * rows.row_stride * divide_up(2048, Rows * depth);
  std::array<std::array<typename Vectors::Register, Rows>, Queries> partial{};
  Index k = 0;
  for (; k + Lanes <= depth; k += Lanes) {
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      __builtin_prefetch(rows[row] + k + ahead);
      const auto values = Vectors::template load<Type>(rows[row] + k);
#pragma GCC unroll 4
      for (int q = 0; q < Queries; ++q) partial[q][row].lanes += values * Vectors::load_bits(queries[q] + k);
    }
  }
#pragma GCC unroll 4
  for (int q = 0; q < Queries; ++q) {
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) sums[q][row] += Vectors::sum(partial[q][row].lanes);
  }
  for (; k < depth; ++k) {
    for (int i = 0; i < Queries * Rows; ++i) {
      sums[i / Rows][i % Rows] += queries[i / Rows][k] * Type::to_float(rows[i % Rows][k]);
    }
  }
}

/// sums[q][row] += queries[q] · rows[row], for `count` rows of `depth` elements.
template <int Lanes, int Queries, typename Type>
void add_dot_products(View<Fp32> queries, View<Type> rows, Index count, Index depth, View<Fp32> sums) {
  // As many as leave the partial sums in registers.
  constexpr int kRows = Lanes == 16 || Queries <= 2 ? 4 : 2;
  Index row = 0;
  for (; row + kRows <= count; row += kRows) {
    add_dot_block<Lanes, Queries, kRows>(queries, rows.from(row), depth, sums.from(0, row));
  }
  for (; row < count; ++row) add_dot_block<Lanes, Queries, 1>(queries, rows.from(row), depth, sums.from(0, row));
}

}  // namespace trainyard::cpu
