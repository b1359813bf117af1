#pragma once

#include <torch/headeronly/util/Half.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "base/nf4_layout.h"
#include "kernels/element_maths.h"
#include "kernels/nf4.h"

// The CPU's kernels for one row each, as loops that the compiler turns into vector code.

namespace trainyard::rows {

using Index = std::int64_t;

struct Fp32 {
  using Bits = float;
  static float widen(Bits bits) { return bits; }
  static Bits narrow(float value) { return value; }
};

struct Bf16 {
  using Bits = std::uint16_t;
  static float widen(Bits bits) { return element::moment_value(bits); }
  static Bits narrow(float value) {
    const unsigned bits = element::bits_of(value);
    return static_cast<Bits>(std::isnan(value) ? 0x7fc0U : (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
  }
};

struct Fp16 {
  using Bits = std::uint16_t;
  static float widen(Bits bits) { return c10::detail::fp16_ieee_to_fp32_value(bits); }
  static Bits narrow(float value) { return c10::detail::fp16_ieee_from_fp32_value(value); }
};

/// Those on elements of one of the three types above.
template <typename Type>
struct Of : Type {
  using Bits = Type::Bits;
  using Type::narrow;
  using Type::widen;

  static void add(const Bits* x, const Bits* update, Bits* sum, Index width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) sum[i] = narrow(widen(x[i]) + widen(update[i]));
  }

  /// Returns the inverse of the root mean square.
  static float rms_norm(const Bits* x, const Bits* gain, Bits* y, Index width, float eps) {
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (Index i = 0; i < width; ++i) squares += widen(x[i]) * widen(x[i]);
    const float inverse = 1 / std::sqrt(squares / static_cast<float>(width) + eps);
#pragma omp simd
    for (Index i = 0; i < width; ++i) y[i] = narrow(widen(narrow(widen(x[i]) * inverse)) * widen(gain[i]));
    return inverse;
  }

  static void rms_norm_backward(const Bits* dy, const Bits* bypass, const Bits* x, const Bits* gain, float inverse,
                                Bits* dx, float* gain_part, Index width) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < width; ++i) {
      const float of_gain = widen(dy[i]) * (widen(x[i]) * inverse);
      gain_part[i] += of_gain;
      sum += of_gain * widen(gain[i]);
    }
    const float along_input = sum / static_cast<float>(width);
#pragma omp simd
    for (Index i = 0; i < width; ++i) {
      dx[i] = narrow(widen(bypass[i]) + element::norm_backward(widen(dy[i]) * widen(gain[i]), widen(x[i]) * inverse,
                                                               along_input, inverse));
    }
  }

  static void swiglu(const Bits* x, Bits* y, Index width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) y[i] = narrow(element::gated(widen(x[i]), widen(x[width + i])));
  }

  static void swiglu_backward(const Bits* __restrict dy, const Bits* __restrict x, Bits* __restrict dx, Index width) {
    for (Index i = 0; i < width; ++i) {
      float gate = widen(x[i]);
      float value = widen(x[width + i]);
      element::gated_backward(widen(dy[i]), gate, value);
      dx[i] = narrow(gate);
      dx[width + i] = narrow(value);
    }
  }

  /// One head.
  static void turn(const Bits* __restrict x, const Bits* __restrict cos, const Bits* __restrict sin, Bits* __restrict y,
                   Index half, float direction) {
    for (Index i = 0; i < half; ++i) {
      float first = widen(x[i]);
      float second = widen(x[half + i]);
      element::rotate(first, second, widen(cos[i]), direction * widen(sin[i]));
      y[i] = narrow(first);
      y[half + i] = narrow(second);
    }
  }

  static void drop(const Bits* x, Bits* y, int width, unsigned token_key, element::DropoutFactors with) {
#pragma omp simd
    for (int i = 0; i < width; ++i) y[i] = narrow(element::drop(widen(x[i]), token_key, i, with));
  }

  static void round(const float* x, Bits* y, Index width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) y[i] = narrow(x[i]);
  }

  /// One block.
  static void dequantize(const std::uint32_t* words, Bits* y) {
    const float scale = element::float_of(words[kNf4Words - 1]);
    std::array<Bits, kNf4Levels.size()> table;
    std::ranges::transform(kNf4Levels, table.begin(), [&](float level) { return narrow(level * scale); });
    for (Index word = 0; word < kNf4Words - 1; ++word) {
      const std::uint32_t codes = words[word];
      for (unsigned i = 0; i < 8; ++i) y[8 * word + i] = table[(codes >> (4 * i)) & 15U];
    }
  }
};

struct RowLoss {
  float loss;
  bool hit;
};

/// Leaves the exponentials in place of the logits; or, with a `scale`, that times the loss's gradient.
inline RowLoss softmax_loss(float* logits, Index width, Index target, const float* scale) {
  float largest = std::numeric_limits<float>::lowest();
#pragma omp simd reduction(max : largest)
  for (Index i = 0; i < width; ++i) largest = logits[i] > largest ? logits[i] : largest;
  const float shortfall = largest - logits[target];
  const bool hit = shortfall == 0 && std::find(logits, logits + target, largest) == logits + target;

  // In stretches, since one fp32 sum over a vocabulary would lose a digit.
  constexpr Index kStretch = 1024;
  double sum = 0;
  for (Index first = 0; first < width; first += kStretch) {
    const Index end = std::min(width, first + kStretch);
    float part = 0;
#pragma omp simd reduction(+ : part)
    for (Index i = first; i < end; ++i) {
      logits[i] = element::exponential(logits[i] - largest);
      part += logits[i];
    }
    sum += part;
  }
  if (scale != nullptr) {
    const auto factor = static_cast<float>(*scale / sum);
#pragma omp simd
    for (Index i = 0; i < width; ++i) logits[i] *= factor;
    logits[target] -= *scale;
  }
  return {static_cast<float>(std::log(sum) + shortfall), hit};
}

template <typename Moment>
void adam(float* __restrict master, const float* __restrict gradient, Moment* __restrict mean,
          Moment* __restrict square, int elements, element::AdamFactors with) {
  for (int i = 0; i < elements; ++i) master[i] = element::adam(master[i], gradient[i], mean[i], square[i], i, with);
}

}  // namespace trainyard::rows
