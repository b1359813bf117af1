#pragma once

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

// Matmuls on tiles that fit in a core's cache. A BLAS call would spend more time packing such a tile than multiplying
// it.

namespace trainyard::tiles {

using Index = std::int64_t;

/// Every dimension of a tile is padded to a multiple of this.
constexpr Index kGrain = 16;

constexpr Index padded(Index count) { return (count + kGrain - 1) / kGrain * kGrain; }

struct View {
  float* first;
  Index row_stride;
  Index column_stride = 1;

  float* operator[](Index row) const { return first + row * row_stride; }
  [[nodiscard]] float& at(Index row, Index column) const { return (*this)[row][column * column_stride]; }
  [[nodiscard]] View from(Index row, Index column = 0) const { return {&at(row, column), row_stride, column_stride}; }
  [[nodiscard]] View transposed() const { return {first, column_stride, row_stride}; }
};

/// A zero-initialized tile whose rows are aligned to cache lines.
class Matrix : public View {
 public:
  Matrix(Index rows, Index columns)
      : View{nullptr, padded(columns)},
        elements_(padded(rows) * row_stride),
        memory_(c10::GetDefaultCPUAllocator()->allocate(elements_ * sizeof(float))) {
    first = static_cast<float*>(memory_.get());
    clear();
  }

  void clear() const { std::fill_n(first, elements_, 0.F); }

 private:
  Index elements_;
  c10::DataPtr memory_;
};

inline void copy(View from, View to, Index rows, Index columns, float factor = 1) {
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) to.at(row, column) = factor * from.at(row, column);
  }
}

struct Dims {
  Index rows;
  Index depth;
  Index columns;
};

enum class Result : std::uint8_t { kOverwrite, kAccumulate };

constexpr int kBlockRows = 4;

/// The micro-kernel: a few rows of `Vectors` vectors each, accumulated in registers.
template <int Lanes, int Vectors>
void micro_kernel(View a, View b, View c, Index depth, Result result) {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  struct Register {
    Vector lanes;
  };
  std::array<std::array<Register, Vectors>, kBlockRows> sums{};
  for (Index k = 0; k < depth; ++k) {
    for (Index v = 0; v < Vectors; ++v) {
      Vector operand;
      std::memcpy(&operand, b[k] + v * Lanes, sizeof(Vector));
      for (int row = 0; row < kBlockRows; ++row) sums[row][v].lanes += a.at(row, k) * operand;
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < kBlockRows; ++row) {
#pragma GCC unroll 4
    for (Index v = 0; v < Vectors; ++v) {
      Vector sum{};
      if (result == Result::kAccumulate) std::memcpy(&sum, c[row] + v * Lanes, sizeof(Vector));
      sum += sums[row][v].lanes;
      std::memcpy(c[row] + v * Lanes, &sum, sizeof(Vector));
    }
  }
}

/// c = a·b, or c += a·b. Only `a` may be transposed.
template <int Lanes>
void tile_matmul(View a, View b, View c, Dims dims, Result result) {
  // AVX-512 has twice the registers.
  constexpr int kVectors = Lanes == 16 ? 4 : 2;
  for (Index column = 0; column < dims.columns;) {
    const bool wide = column + Index{kVectors} * Lanes <= dims.columns;
    for (Index row = 0; row < dims.rows; row += kBlockRows) {
      if (wide) {
        micro_kernel<Lanes, kVectors>(a.from(row), b.from(0, column), c.from(row, column), dims.depth, result);
      } else {
        micro_kernel<Lanes, 1>(a.from(row), b.from(0, column), c.from(row, column), dims.depth, result);
      }
    }
    column += wide ? kVectors * Lanes : Lanes;
  }
}

}  // namespace trainyard::tiles
