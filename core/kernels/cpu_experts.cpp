#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "kernels/cpu_threads.h"
#include "kernels/cpu_vectors.h"
#include "kernels/experts.h"

// The experts on the CPU. A thread takes one expert through all of its matmuls, so the rows stay in its cache.

namespace trainyard::cpu {
namespace {

/// The fp32 temporaries of this many columns stay in the L1 cache.
constexpr Index kBand = 256;

/// The loops over one row. With `Alternates`, gate and up values alternate.
template <typename Type, bool Alternates>
struct GatedRow {
  using Bits = Type::Bits;

  static void forward(const Bits* gate_up, float weight, Bits* hidden, Index size, Gating gating) {
#pragma omp simd
    for (Index i = 0; i < size; ++i) {
      const float gate = Type::to_float(gate_up[gate_at(i)]);
      hidden[i] = Type::from_float(weight * element::gated(gate, Type::to_float(gate_up[up_at(i, size)]), gating));
    }
  }

  /// Returns the weight's gradient.
  static float backward(Bits* gate_up, float weight, Bits* hidden, Index size, Gating gating) {
    // With the sum inside the main loop, GCC would use half-width vectors for 16-bit elements.
    std::array<float, kBand> terms;
    float d_weight = 0;
    for (Index first = 0; first < size; first += kBand) {
      const Index count = std::min(kBand, size - first);
#pragma omp simd
      for (Index i = 0; i < count; ++i) terms[i] = step_back(gate_up, weight, hidden, first + i, size, gating);
#pragma omp simd reduction(+ : d_weight)
      for (Index i = 0; i < count; ++i) d_weight += terms[i];
    }
    return d_weight;
  }

 private:
  static Index gate_at(Index i) { return Alternates ? 2 * i : i; }
  static Index up_at(Index i, Index size) { return Alternates ? 2 * i + 1 : size + i; }

  static float step_back(Bits* gate_up, float weight, Bits* hidden, Index i, Index size, Gating gating) {
    float gate = Type::to_float(gate_up[gate_at(i)]);
    float up = Type::to_float(gate_up[up_at(i, size)]);
    const float gradient = Type::to_float(hidden[i]);
    const float value = element::gated_backward(weight * gradient, gate, up, gating);
    gate_up[gate_at(i)] = Type::from_float(gate);
    gate_up[up_at(i, size)] = Type::from_float(up);
    hidden[i] = Type::from_float(weight * value);
    return gradient * value;
  }
};

template <typename Use>
void with_gated_row(at::ScalarType dtype, const Gating& gating, const Use& use) {
  dispatch_dtype(dtype, [&]<typename Type>(Type type) {
    gating.alternates ? use(type, GatedRow<Type, true>()) : use(type, GatedRow<Type, false>());
  });
}

template <typename Type>
View<Type> view_of(const Tensor& matrix) {
  return {static_cast<Type::Bits*>(matrix.data_ptr()), matrix.stride(0)};
}

template <typename Type>
void sum_rows(View<Type> values, std::span<const Index> rows, typename Type::Bits* out, Index width) {
  for (Index first = 0; first < width; first += kBand) {
    const Index count = std::min(kBand, width - first);
    std::array<float, kBand> sums{};
    for (const Index row : rows) {
      const auto* const from = values[row] + first;
#pragma omp simd
      for (Index i = 0; i < count; ++i) sums[i] += Type::to_float(from[i]);
    }
#pragma omp simd
    for (Index i = 0; i < count; ++i) out[first + i] = Type::from_float(sums[i]);
  }
}

/// kMxfp4Levels as arithmetic, which the compiler vectorizes and a table it does not.
float mxfp4_level(unsigned code) {
  const unsigned size = code & 7U;
  const unsigned bits = size < 2 ? size * (126U << 23U) : (size << 22U) + (126U << 23U);
  return element::float_of(bits | (code & 8U) << 28U);
}

template <typename Type>
void dequantize_mxfp4_block(const unsigned* words, typename Type::Bits* out) {
  constexpr unsigned kHalf = kNf4Elements / 2;
  for (unsigned half = 0; half < 2; ++half) {
    const float scale = element::mxfp4_scale(words[kNf4Words - 1], half);
    std::array<unsigned, kHalf> codes;
#pragma GCC unroll 32
    for (unsigned i = 0; i < kHalf; ++i) codes[i] = words[(half * kHalf + i) / 8];
#pragma omp simd
    for (unsigned i = 0; i < kHalf; ++i) {
      (out + half * kHalf)[i] = Type::from_float(mxfp4_level(codes[i] >> (i % 8 * 4)) * scale);
    }
  }
}

class CpuExpertKernels final : public ExpertKernels {
 public:
  explicit CpuExpertKernels(VectorUnit unit) : unit_(unit) {}

  /// An expert with over half of a thread's share of the rows gets all threads. The others get one each, the largest
  /// first, so that the threads finish together.
  void for_each_group(const Routing& routing, c10::function_ref<void(const ExpertGroup&)> work) const override {
    std::vector<ExpertGroup> groups = routing.groups;
    std::ranges::sort(groups, std::greater(), &ExpertGroup::rows);
    const Index threads = at::get_num_threads();
    std::atomic<std::size_t> next = 0;
    while (next < groups.size() && 2 * threads * groups[next].rows > routing.rows.numel()) work(groups[next++]);
    constexpr Index kWorthAThread = 1 << 20;
    for_each_run(std::min<Index>(threads, groups.size() - next), kWorthAThread, [&](Index, Index) {
      for (std::size_t i = next++; i < groups.size(); i = next++) work(groups[i]);
    });
  }

  [[nodiscard]] Tensor activate(const Tensor& gate_up, const Tensor& weights, const Gating& gating) const override {
    const Index size = gate_up.size(1) / 2;
    Tensor hidden = at::empty({gate_up.size(0), size}, gate_up.options());
    const auto* const row_weights = weights.const_data_ptr<float>();
    with_gated_row(gate_up.scalar_type(), gating, [&]<typename Type, typename Row>(Type, Row) {
      const View<Type> inputs = view_of<Type>(gate_up);
      const View<Type> outputs = view_of<Type>(hidden);
      for_each_on(unit_, gate_up.size(0), 2 * size,
                  [&](Index row) { Row::forward(inputs[row], row_weights[row], outputs[row], size, gating); });
    });
    return hidden;
  }

  void activate_backward(const Tensor& hidden, const Tensor& gate_up, const Tensor& weights, const Tensor& d_weights,
                         const Gating& gating) const override {
    const Index size = hidden.size(1);
    const auto* const row_weights = weights.const_data_ptr<float>();
    auto* const gradients = d_weights.data_ptr<float>();
    with_gated_row(gate_up.scalar_type(), gating, [&]<typename Type, typename Row>(Type, Row) {
      const View<Type> inputs = view_of<Type>(gate_up);
      const View<Type> outputs = view_of<Type>(hidden);
      for_each_on(unit_, gate_up.size(0), 2 * size, [&](Index row) {
        gradients[row] = Row::backward(inputs[row], row_weights[row], outputs[row], size, gating);
      });
    });
  }

  [[nodiscard]] Tensor combine(const Tensor& values, const Routing& routing) const override {
    const Index width = values.size(1);
    const Index top_k = routing.rows.size(1);
    const std::span rows(routing.rows.const_data_ptr<Index>(), routing.rows.numel());
    Tensor sums = at::empty({routing.rows.size(0), width}, values.options());
    dispatch_dtype(values.scalar_type(), [&]<typename Type>(Type) {
      const View<Type> from = view_of<Type>(values);
      const View<Type> to = view_of<Type>(sums);
      for_each_on(unit_, sums.size(0), top_k * width,
                  [&](Index token) { sum_rows(from, rows.subspan(token * top_k, top_k), to[token], width); });
    });
    return sums;
  }

 protected:
  [[nodiscard]] Tensor dequantize(const Tensor& blocks, BlockFormat format, at::ScalarType dtype) const override {
    if (format != BlockFormat::kMxfp4) return ExpertKernels::dequantize(blocks, format, dtype);
    Tensor values = at::empty({blocks.size(0), kNf4Elements}, dtype);
    const auto* const words = static_cast<const unsigned*>(blocks.const_data_ptr());
    dispatch_dtype(dtype, [&]<typename Type>(Type) {
      const View<Type> to = view_of<Type>(values);
      for_each_on(unit_, blocks.size(0), kNf4Elements,
                  [&](Index block) { dequantize_mxfp4_block<Type>(words + block * kNf4Words, to[block]); });
    });
    return values;
  }

 private:
  VectorUnit unit_;
};

}  // namespace
}  // namespace trainyard::cpu

namespace trainyard {

std::unique_ptr<ExpertKernels> make_cpu_expert_kernels(VectorUnit unit) {
  return std::make_unique<cpu::CpuExpertKernels>(unit);
}

}  // namespace trainyard
