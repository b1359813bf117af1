#pragma once

#include <ATen/native/CPUBlas.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu_vectors.h"
#include "system/cpu_features.h"

// Matmuls on tiles that fit in a core's cache, with oneDNN's brgemm micro-kernel from LibTorch. oneDNN generates it for
// the CPU's widest instructions, and keeps one per shape, so tiles are padded to a few shapes.
//
// The micro-kernel reads 32-bit words. A word holds one fp32 or two bf16 that are neighbours along the depth, which is
// the dimension that is summed over. `Word` is Fp32 or Bf16, and `Type` is the dtype of the tensor that is packed.

namespace trainyard::cpu {

/// Both dimensions of a packed tile are padded with zeros to a multiple of this many words.
constexpr Index kGrain = 16;
/// The width at which the micro-kernel uses all vector registers.
constexpr Index kPanel = 64;

template <typename Word>
constexpr Index kPerWord = std::is_same_v<Word, Bf16> ? 2 : 1;

constexpr Index padded(Index count) { return round_up(count, kGrain); }

template <typename Word>
constexpr Index padded_words(Index depth) {
  return padded(divide_up(depth, kPerWord<Word>));
}

/// Calls `use` with the word that this CPU multiplies a dtype in, and with the dtype. Without bf16 instructions, and
/// for fp16, packing converts to fp32, which is exact.
template <typename Use>
void dispatch_word(c10::ScalarType dtype, VectorUnit unit, const Use& use) {
  if (dtype == c10::kBFloat16 && unit == VectorUnit::kAvx512 && cpu_has_bf16_matmul()) return use(Bf16(), Bf16());
  dispatch_dtype(dtype, [&](auto type) { use(Fp32(), type); });
}

/// Words in rows, optionally cut into panels of kPanel columns that are each contiguous.
struct Tile {
  float* first;
  Index row_stride;
  Index panel_stride = kPanel;

  [[nodiscard]] float* at(Index row, Index column = 0) const {
    return first + column / kPanel * panel_stride + row * row_stride + column % kPanel;
  }
  [[nodiscard]] Tile from(Index row, Index column = 0) const { return {at(row, column), row_stride, panel_stride}; }
  [[nodiscard]] View<Fp32> view() const { return {first, row_stride}; }
};

/// An uninitialized tile that owns its memory.
class Buffer : public Tile {
 public:
  Buffer(Index rows, Index columns)
      : Tile{nullptr, padded(columns)},
        words_(padded(rows) * row_stride),
        memory_(c10::GetDefaultCPUAllocator()->allocate(words_ * sizeof(float))) {
    first = static_cast<float*>(memory_.get());
  }

  void clear() const { std::fill_n(first, words_, 0.F); }

 private:
  Index words_;
  c10::DataPtr memory_;
};

/// Reads a row-major matrix as words, with zeros beyond its edges. The depth runs down the rows if `PairsRows`.
template <int Lanes, typename Word, typename Type, bool PairsRows>
struct WordReader {
  using Vectors = Simd<Lanes>;
  using Floats = Vectors::Floats;
  using Words = Vectors::Words;
  using Bits = Type::Bits;
  static constexpr Index kRows = PairsRows ? kPerWord<Word> : 1;
  static constexpr Index kColumns = PairsRows ? 1 : kPerWord<Word>;

  View<Type> source;
  Index rows;
  Index columns;

  [[nodiscard]] Index word_rows() const { return padded(divide_up(rows, kRows)); }
  [[nodiscard]] Index word_columns() const { return padded(divide_up(columns, kColumns)); }

  /// Whether `count` vectors, downwards from this word, are inside the matrix.
  [[nodiscard]] bool holds(Index row, Index column, Index count) const {
    return (row + count) * kRows <= rows && (column + Lanes) * kColumns <= columns;
  }

  [[nodiscard]] Floats read_inside(Index row, Index column) const {
    constexpr Index kRowsAhead = 16;
    const Bits* const first = source[row * kRows] + column * kColumns;
    for (Index i = 0; i < kRows; ++i) __builtin_prefetch(first + (kRowsAhead + i) * source.row_stride);
    return to_words(first, first + (PairsRows ? source.row_stride : Lanes));
  }

  [[nodiscard]] Floats read(Index row, Index column) const {
    if (holds(row, column, 1)) return read_inside(row, column);
    const Index width = std::min(columns - column * kColumns, Lanes * kColumns);
    const Index height = std::min(rows - row * kRows, kRows);
    if (width <= 0 || height <= 0) return Floats{};
    std::array<Bits, std::size_t{2} * Lanes> edge{};
    for (Index i = 0; i < height; ++i) {
      std::copy_n(source[row * kRows + i] + column * kColumns, width, edge.data() + i * Lanes);
    }
    return to_words(edge.data(), edge.data() + Lanes);
  }

  /// Only bf16 words use the `second` vector of elements.
  static Floats to_words(const Bits* first, const Bits* second) {
    if constexpr (std::is_same_v<Word, Fp32>) {
      return Vectors::template load<Type>(first);
    } else if constexpr (std::is_same_v<Type, Bf16> && !PairsRows) {
      return Vectors::load_bits(first);
    } else if constexpr (std::is_same_v<Type, Bf16>) {
      const auto low = reinterpret_cast<Words>(Vectors::template load<Type>(first));
      return reinterpret_cast<Floats>(low >> 16U | reinterpret_cast<Words>(Vectors::template load<Type>(second)));
    } else {
      const Floats a = Vectors::template load<Type>(first);
      const Floats b = Vectors::template load<Type>(second);
      const Words low = Vectors::round_to_bf16(PairsRows ? a : Vectors::template shuffle<Vectors::even_lanes>(a, b));
      const Words high = Vectors::round_to_bf16(PairsRows ? b : Vectors::template shuffle<Vectors::odd_lanes>(a, b));
      return reinterpret_cast<Floats>(low >> 16U | (high & 0xffff0000U));
    }
  }

  void copy_to(Tile to) const {
    for (Index row = 0; row < word_rows(); ++row) {
      for (Index column = 0; column < word_columns(); column += Lanes) {
        Vectors::store(read(row, column), to.at(row, column));
      }
    }
  }

  void transpose_to(Tile to) const {
    for (Index first = 0; first < word_rows(); first += Lanes) {
      for (Index second = 0; second < word_columns(); second += Lanes) {
        typename Vectors::Square square;
        if (holds(first, second, Lanes)) {
#pragma GCC unroll 16
          for (int i = 0; i < Lanes; ++i) square[i].lanes = read_inside(first + i, second);
        } else {
          for (int i = 0; i < Lanes; ++i) square[i].lanes = read(first + i, second);
        }
        Vectors::transpose(square);
        float* const corner = to.at(second, first);
#pragma GCC unroll 16
        for (int i = 0; i < Lanes; ++i) Vectors::store(square[i].lanes, corner + i * to.row_stride);
      }
    }
  }
};

/// Packs a matmul's left operand, [height, depth]. One of its strides must be 1.
template <int Lanes, typename Word, typename Type>
void pack_left(View<Type> from, Index height, Index depth, Tile to) {
  if (from.column_stride == 1) return WordReader<Lanes, Word, Type, false>{from, height, depth}.copy_to(to);
  WordReader<Lanes, Word, Type, true>{from.transposed(), depth, height}.transpose_to(to);
}

/// Packs a matmul's right operand, [depth, width]. One of its strides must be 1.
template <int Lanes, typename Word, typename Type>
void pack_right(View<Type> from, Index depth, Index width, Tile to) {
  if (from.column_stride == 1) return WordReader<Lanes, Word, Type, true>{from, depth, width}.copy_to(to);
  WordReader<Lanes, Word, Type, false>{from.transposed(), width, depth}.transpose_to(to);
}

enum class Result : std::uint8_t { kOverwrite, kAccumulate };

/// Writes or adds `scale` times fp32 values to rows of any dtype, rounding once.
template <typename Type>
void write_rows(View<Fp32> from, View<Type> to, Index rows, Index columns, float scale = 1,
                Result result = Result::kOverwrite) {
  for (Index row = 0; row < rows; ++row) {
    const float* const values = from[row];
    auto* const out = to[row];
    if (result == Result::kAccumulate) {
#pragma omp simd
      for (Index i = 0; i < columns; ++i) out[i] = Type::from_float(Type::to_float(out[i]) + scale * values[i]);
      continue;
    }
#pragma omp simd
    for (Index i = 0; i < columns; ++i) out[i] = Type::from_float(scale * values[i]);
  }
}

template <typename Type>
void widen_rows(View<Type> from, View<Fp32> to, Index rows, Index columns) {
  for (Index row = 0; row < rows; ++row) {
    const auto* const values = from[row];
    float* const out = to[row];
#pragma omp simd
    for (Index i = 0; i < columns; ++i) out[i] = Type::to_float(values[i]);
  }
}

/// A matmul's dimensions, in elements and before padding.
struct Dims {
  Index rows;
  Index depth;
  Index columns;
};

/// The depth that the micro-kernel goes through. A depth of 16, LoRA's usual rank, is not padded further in bf16.
template <typename Word>
constexpr Index kernel_depth(Index depth) {
  return depth <= kGrain ? kGrain : padded_words<Word>(depth) * kPerWord<Word>;
}

/// c = a·b or c += a·b, on packed operands. `c` is fp32, and its padding is written too.
template <typename Word>
void tile_matmul(Tile a, Tile b, Tile c, Dims dims, Result result) {
  using Element = std::conditional_t<std::is_same_v<Word, Bf16>, at::BFloat16, float>;
  at::native::cpublas::brgemm(padded(dims.rows), padded(dims.columns), kernel_depth<Word>(dims.depth),
                              a.row_stride * kPerWord<Word>, b.row_stride, c.row_stride, result == Result::kAccumulate,
                              reinterpret_cast<const Element*>(a.first), reinterpret_cast<const Element*>(b.first),
                              c.first);
}

/// Ends a thread's run of tile_matmul(). LibTorch would otherwise assume that the CPU's AMX tiles stay configured.
inline void release_matrix_unit() { at::native::cpublas::brgemm_release(); }

}  // namespace trainyard::cpu
