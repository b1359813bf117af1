#pragma once

#include <algorithm>
#include <cstring>

#include "device/device.h"
#include "kernels/cpu_threads.h"
#include "kernels/cpu_tiles.h"

// The delta rule's way in and out of the CPU's caches: one head's columns, and the convolution over them.

namespace trainyard::cpu {

/// The tokens of a chunk. A longer chunk has more work per token, and a shorter one reads the state more often.
constexpr Index kChunk = 32;

inline Buffer zero_buffer(Index rows, Index columns) {
  Buffer buffer(rows, columns);
  buffer.clear();
  return buffer;
}

/// Some columns of a matrix of any dtype, from a sample's first row on. They are read and written as fp32, so that the
/// arithmetic is compiled once for all dtypes.
class Columns {
 public:
  Columns(VectorUnit unit, const Tensor& matrix, Index first_row, Span columns)
      : unit_(unit),
        dtype_(matrix.scalar_type()),
        data_(matrix.data_ptr()),
        stride_(matrix.stride(0)),
        first_row_(first_row),
        columns_(columns) {}

  [[gnu::noinline]] void load(Span rows, Tile to) const {
    with_view(rows, [&](auto view) { widen_rows(view, to.view(), rows.count, columns_.count); });
  }

  [[gnu::noinline]] void store(Tile from, Span rows) const {
    with_view(rows, [&](auto view) { write_rows(from.view(), view, rows.count, columns_.count); });
  }

 private:
  template <typename Use>
  void with_view(Span rows, const Use& use) const {
    dispatch_dtype(dtype_, [&]<typename Type>(Type) {
      const View<Type> matrix{static_cast<Type::Bits*>(data_), stride_};
      const View<Type> view = matrix.from(first_row_ + rows.first, columns_.first);
      // The rows are too far apart for the hardware's prefetcher.
      constexpr Index kPerLine = 64 / sizeof(typename Type::Bits);
      for (Index row = 0; row < rows.count; ++row) {
        for (Index i = 0; i < columns_.count; i += kPerLine) __builtin_prefetch(view[row] + i);
      }
      with_instructions(unit_, [&](auto) { use(view); });
    });
  }

  VectorUnit unit_;
  c10::ScalarType dtype_;
  void* data_;
  Index stride_;
  Index first_row_;
  Span columns_;
};

inline float silu_slope(float x, float sigmoid) { return sigmoid * (1 + x * (1 - sigmoid)); }

/// The causal convolution and SiLU of one head's queries, keys or values in one sample, a chunk at a time.
class HeadConv {
 public:
  /// `taps` has `width` rows. `history` has the width - 1 inputs before the sample, or is null if they are zero.
  HeadConv(VectorUnit unit, Columns source, Index dim, View<Fp32> taps, Index width, View<Fp32> history)
      : unit_(unit),
        source_(source),
        dim_(dim),
        taps_(taps),
        gap_(width - 1),
        history_(history),
        inputs_(gap_ + kChunk, dim) {}

  /// Also zeroes the padding of `out`.
  void forward(Span tokens, Tile out) const {
    load_inputs(tokens);
    with_instructions(unit_, [&](auto) {
      for (Index row = 0; row < tokens.count; ++row) {
        float* const sums = out.at(row);
        convolve(row, sums);
#pragma omp simd
        for (Index i = 0; i < dim_; ++i) sums[i] *= element::sigmoid(sums[i]);
        std::fill(sums + dim_, sums + out.row_stride, 0.F);
      }
    });
    std::fill(out.at(tokens.count), out.at(padded(tokens.count)), 0.F);
  }

  /// Writes the last width - 1 inputs, after forward() on a chunk of `count` tokens.
  void save_history(Index count, View<Fp32> to) const {
    for (Index row = 0; row < gap_; ++row) std::copy_n(inputs_.at(count + row), dim_, to[row]);
  }

  /// Takes the chunks from last to first, and turns `gradient` from the output's into the input's. `d_sums` starts as
  /// zeros, and carries what earlier tokens need of this chunk. Accumulates into `d_taps` unless it is null.
  void backward(Span tokens, Tile gradient, Tile d_sums, View<Fp32> d_taps) const {
    load_inputs(tokens);
    std::memmove(d_sums.at(tokens.count), d_sums.first, gap_ * d_sums.row_stride * sizeof(float));
    with_instructions(unit_, [&](auto) {
      for (Index row = tokens.count - 1; row >= 0; --row) {
        float* const sums = d_sums.at(row);
        float* const out = gradient.at(row);
        convolve(row, sums);
#pragma omp simd
        for (Index i = 0; i < dim_; ++i) sums[i] = out[i] * silu_slope(sums[i], element::sigmoid(sums[i]));
        multiply(taps_[gap_], sums, out);
        for (Index tap = 0; tap < gap_; ++tap) multiply_add(taps_[tap], d_sums.at(row + gap_ - tap), out);
        if (d_taps.first == nullptr) continue;
        for (Index tap = 0; tap <= gap_; ++tap) multiply_add(sums, inputs_.at(row + tap), d_taps[tap]);
      }
    });
  }

 private:
  void load_inputs(Span tokens) const {
    const Index missing = std::max<Index>(0, gap_ - tokens.first);
    for (Index row = 0; row < missing; ++row) {
      if (history_.first == nullptr) {
        std::fill_n(inputs_.at(row), dim_, 0.F);
      } else {
        std::copy_n(history_[tokens.first + row], dim_, inputs_.at(row));
      }
    }
    source_.load({tokens.first - gap_ + missing, tokens.count + gap_ - missing}, inputs_.from(missing));
  }

  void convolve(Index row, float* sums) const {
    multiply(taps_[0], inputs_.at(row), sums);
    for (Index tap = 1; tap <= gap_; ++tap) multiply_add(taps_[tap], inputs_.at(row + tap), sums);
  }

  void multiply(const float* a, const float* b, float* out) const {
#pragma omp simd
    for (Index i = 0; i < dim_; ++i) out[i] = a[i] * b[i];
  }

  void multiply_add(const float* a, const float* b, float* out) const {
#pragma omp simd
    for (Index i = 0; i < dim_; ++i) out[i] += a[i] * b[i];
  }

  VectorUnit unit_;
  Columns source_;
  Index dim_;
  View<Fp32> taps_;
  Index gap_;
  View<Fp32> history_;
  Buffer inputs_;  ///< A chunk's tokens, after the width - 1 before them.
};

}  // namespace trainyard::cpu
