#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "base/nf4_layout.h"
#include "kernels/cpu_vectors.h"
#include "kernels/element_maths.h"
#include "kernels/nf4.h"

// The CPU kernels for a single row, written as loops that the compiler vectorizes.

namespace trainyard::cpu {

/// The row kernels for one dtype.
template <typename Type>
struct RowKernels : Type {
  using Bits = Type::Bits;
  using Type::from_float;
  using Type::to_float;

  static void add(const Bits* x, const Bits* branch, Bits* sum, Index width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) sum[i] = from_float(to_float(x[i]) + to_float(branch[i]));
  }

  /// Returns the inverse of the root mean square.
  static float rms_norm(const Bits* x, const Bits* weight, bool adds_one, Bits* y, Index width, float eps) {
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (Index i = 0; i < width; ++i) squares += to_float(x[i]) * to_float(x[i]);
    const float inverse = 1 / std::sqrt(squares / static_cast<float>(width) + eps);
    if (adds_one) {
#pragma omp simd
      for (Index i = 0; i < width; ++i) y[i] = from_float(to_float(x[i]) * inverse * (1 + to_float(weight[i])));
      return inverse;
    }
#pragma omp simd
    for (Index i = 0; i < width; ++i)
      y[i] = from_float(to_float(from_float(to_float(x[i]) * inverse)) * to_float(weight[i]));
    return inverse;
  }

  static void rms_norm_backward(const Bits* dy, const Bits* d_residual, const Bits* x, const Bits* weight,
                                bool adds_one, float inverse, Bits* dx, float* weight_partial, Index width) {
    const float offset = adds_one ? 1 : 0;
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < width; ++i) {
      const float d_weight = to_float(dy[i]) * (to_float(x[i]) * inverse);
      weight_partial[i] += d_weight;
      sum += d_weight * (offset + to_float(weight[i]));
    }
    const float projection = sum / static_cast<float>(width);
#pragma omp simd
    for (Index i = 0; i < width; ++i) {
      dx[i] =
          from_float(to_float(d_residual[i]) + element::norm_backward(to_float(dy[i]) * (offset + to_float(weight[i])),
                                                                      to_float(x[i]) * inverse, projection, inverse));
    }
  }

  template <element::Gate Function>
  static void glu(const Bits* gates, const Bits* ups, Bits* y, Index width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) y[i] = from_float(element::gated(Function, to_float(gates[i]), to_float(ups[i])));
  }

  template <element::Gate Function>
  static void glu_backward(const Bits* __restrict dy, const Bits* __restrict gates, const Bits* __restrict ups,
                           Bits* __restrict d_gates, Bits* __restrict d_ups, Index width) {
    for (Index i = 0; i < width; ++i) {
      float gate = to_float(gates[i]);
      float up = to_float(ups[i]);
      element::gated_backward(Function, to_float(dy[i]), gate, up);
      d_gates[i] = from_float(gate);
      d_ups[i] = from_float(up);
    }
  }

  /// Applies RoPE to the first 2·half features of one head.
  static void rope(const Bits* __restrict x, const Bits* __restrict cos, const Bits* __restrict sin, Bits* __restrict y,
                   Index half, float direction) {
    for (Index i = 0; i < half; ++i) {
      float first = to_float(x[i]);
      float second = to_float(x[half + i]);
      element::rotate_pair(first, second, to_float(cos[i]), direction * to_float(sin[i]));
      y[i] = from_float(first);
      y[half + i] = from_float(second);
    }
  }

  static void apply_dropout(const Bits* x, Bits* y, int width, unsigned token_key, element::DropoutFactors factors) {
#pragma omp simd
    for (int i = 0; i < width; ++i) y[i] = from_float(element::apply_dropout(to_float(x[i]), token_key, i, factors));
  }

  static void round(const float* x, Bits* y, Index width) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) y[i] = from_float(x[i]);
  }

  /// Dequantizes one NF4 block.
  static void dequantize(const std::uint32_t* words, Bits* y) {
    const float scale = element::float_of(words[kNf4Words - 1]);
    std::array<Bits, kNf4Levels.size()> table;
    std::ranges::transform(kNf4Levels, table.begin(), [&](float level) { return from_float(level * scale); });
    for (Index word = 0; word < kNf4Words - 1; ++word) {
      const std::uint32_t codes = words[word];
      for (unsigned i = 0; i < 8; ++i) y[8 * word + i] = table[(codes >> (4 * i)) & 15U];
    }
  }
};

struct RowLoss {
  float loss;
  bool is_correct;
};

/// Overwrites the logits. Given a `scale`, their row then starts with the scaled gradient of the loss, in `Type`.
template <typename Type, bool IsCapped>
RowLoss softmax_loss(float* logits, Index width, Index target, float softcap, const float* scale) {
  if constexpr (IsCapped) {
#pragma omp simd
    for (Index i = 0; i < width; ++i) logits[i] = element::soft_cap(logits[i], softcap);
  }
  float max_logit = std::numeric_limits<float>::lowest();
#pragma omp simd reduction(max : max_logit)
  for (Index i = 0; i < width; ++i) max_logit = logits[i] > max_logit ? logits[i] : max_logit;
  const float target_gap = max_logit - logits[target];
  const float target_slope = IsCapped ? element::soft_cap_slope(logits[target], softcap) : 1;
  const bool is_correct = target_gap == 0 && std::find(logits, logits + target, max_logit) == logits + target;

  // Sums in blocks, since a single fp32 sum over the vocabulary would lose a digit.
  constexpr Index kBlock = 1024;
  double sum = 0;
  for (Index first = 0; first < width; first += kBlock) {
    const Index end = std::min(width, first + kBlock);
    float part = 0;
#pragma omp simd reduction(+ : part)
    for (Index i = first; i < end; ++i) {
      const float power = element::exponential(logits[i] - max_logit);
      logits[i] = IsCapped ? power * element::soft_cap_slope(logits[i], softcap) : power;
      part += power;
    }
    sum += part;
  }
  if (scale != nullptr) {
    const auto factor = static_cast<float>(*scale / sum);
    logits[target] -= static_cast<float>(sum) * target_slope;
    std::array<typename Type::Bits, kBlock> block;
    for (Index first = 0; first < width; first += kBlock) {
      const Index count = std::min(kBlock, width - first);
#pragma omp simd
      for (Index i = 0; i < count; ++i) block[i] = Type::from_float(logits[first + i] * factor);
      std::memcpy(reinterpret_cast<Type::Bits*>(logits) + first, block.data(), count * sizeof(block[0]));
    }
  }
  return {static_cast<float>(std::log(sum) + target_gap), is_correct};
}

template <typename Moment>
void adam(float* __restrict master, const float* __restrict gradient, Moment* __restrict exp_avg,
          Moment* __restrict exp_avg_sq, int elements, element::AdamFactors factors) {
  for (int i = 0; i < elements; ++i)
    master[i] = element::adam(master[i], gradient[i], exp_avg[i], exp_avg_sq[i], i, factors);
}

}  // namespace trainyard::cpu
