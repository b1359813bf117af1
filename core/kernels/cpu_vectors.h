#pragma once

#include <c10/core/ScalarType.h>
#include <torch/headeronly/util/Half.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/element_maths.h"

// The dtypes and SIMD vectors of the CPU kernels. The vectors are the compiler's own, so one source serves every
// instruction set.

namespace trainyard::cpu {

using Index = std::int64_t;

constexpr Index divide_up(Index count, Index unit) { return (count + unit - 1) / unit; }
constexpr Index round_up(Index count, Index unit) { return divide_up(count, unit) * unit; }

struct Fp32 {
  using Bits = float;
  static float to_float(Bits bits) { return bits; }
  static Bits from_float(float value) { return value; }
};

struct Bf16 {
  using Bits = std::uint16_t;
  static float to_float(Bits bits) { return element::load_moment(bits); }
  static Bits from_float(float value) {
    const unsigned bits = element::bits_of(value);
    return static_cast<Bits>((std::isnan(value) ? 0x7fc00000U : bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
  }
};

struct Fp16 {
  using Bits = std::uint16_t;
  static float to_float(Bits bits) { return c10::detail::fp16_ieee_to_fp32_value(bits); }
  static Bits from_float(float value) { return c10::detail::fp16_ieee_from_fp32_value(value); }
};

/// Calls `use` with Fp32, Bf16 or Fp16.
template <typename Use>
void dispatch_dtype(c10::ScalarType dtype, const Use& use) {
  if (dtype == c10::kFloat) return use(Fp32());
  if (dtype == c10::kBFloat16) return use(Bf16());
  TORCH_CHECK(dtype == c10::kHalf);
  use(Fp16());
}

/// A matrix in memory that someone else owns.
template <typename Type>
struct View {
  Type::Bits* first;
  Index row_stride;
  Index column_stride = 1;

  Type::Bits* operator[](Index row) const { return first + row * row_stride; }
  [[nodiscard]] View from(Index row, Index column = 0) const {
    return {(*this)[row] + column * column_stride, row_stride, column_stride};
  }
  [[nodiscard]] View transposed() const { return {first, column_stride, row_stride}; }
};

/// A range of rows or columns. It is empty if `count` is not positive.
struct Span {
  Index first;
  Index count;

  [[nodiscard]] Index end() const { return first + count; }
  [[nodiscard]] Span within(Span other) const {
    const Index begin = std::max(first, other.first);
    return {begin, std::min(end(), other.end()) - begin};
  }
};

template <typename Element, int Lanes>
struct VectorOf {
  using Type [[gnu::vector_size(sizeof(Element) * Lanes)]] = Element;
};

/// Operations on vectors of `Lanes` 32-bit elements.
template <int Lanes>
struct Simd {
  using Floats = VectorOf<float, Lanes>::Type;
  using Words = VectorOf<std::uint32_t, Lanes>::Type;

  /// A template argument would lose its vector attribute, so arrays hold these.
  struct Register {
    Floats lanes;
  };
  using Square = std::array<Register, Lanes>;

  static Floats load_bits(const void* from) {
    Floats vector;
    std::memcpy(&vector, from, sizeof(vector));
    return vector;
  }

  static void store(Floats vector, void* to) { std::memcpy(to, &vector, sizeof(vector)); }

  template <typename Type>
  static Floats load(const Type::Bits* from) {
    if constexpr (std::is_same_v<Type, Fp32>) {
      return load_bits(from);
    } else if constexpr (std::is_same_v<Type, Bf16>) {
      // GCC makes one instruction of this, and four of __builtin_convertvector.
      const Words words = [&]<int... I>(std::integer_sequence<int, I...>) {
        return Words{from[I]...};
      }(std::make_integer_sequence<int, Lanes>());
      return reinterpret_cast<Floats>(words << 16U);
    } else {
      std::array<float, Lanes> floats;
#pragma omp simd
      for (int i = 0; i < Lanes; ++i) floats[i] = Type::to_float(from[i]);
      return load_bits(floats.data());
    }
  }

  /// Rounds to bf16, in the upper half of each word. The lower halves are unspecified.
  static Words round_to_bf16(Floats values) {
    const auto bits = reinterpret_cast<Words>(values);
    return bits + 0x7fffU + ((bits >> 16U) & 1U);
  }

  /// Returns the vector whose lane i is lane `Source(i)` of `a` followed by `b`.
  template <auto Source>
  static Floats shuffle(Floats a, Floats b) {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return __builtin_shufflevector(a, b, Source(I)...);
    }(std::make_integer_sequence<int, Lanes>());
  }

  template <int Distance = Lanes / 2>
  static float sum(Floats vector) {
    if constexpr (Distance == 0) {
      return vector[0];
    } else {
      return sum<Distance / 2>(vector + shuffle<opposite<Distance>>(vector, vector));
    }
  }

  /// Returns the sum of each row, in that row's lane, and overwrites the rows. It is three times as fast as sum().
  template <int Size = Lanes / 2>
  static Floats row_sums(Square& rows) {
#pragma GCC unroll 8
    for (int row = 0; row < Size; ++row) {
      const Floats upper = rows[row].lanes;
      const Floats lower = rows[row + Size].lanes;
      rows[row].lanes = shuffle<left_blocks<Size>>(upper, lower) + shuffle<right_blocks<Size>>(upper, lower);
    }
    if constexpr (Size > 1) return row_sums<Size / 2>(rows);
    return rows[0].lanes;
  }

  /// Swaps the off-diagonal blocks of each size in turn.
  template <int Size = Lanes / 2>
  static void transpose(Square& rows) {
#pragma GCC unroll 16
    for (int row = 0; row < Lanes; ++row) {
      if ((row & Size) != 0) continue;
      const Floats upper = rows[row].lanes;
      const Floats lower = rows[row + Size].lanes;
      rows[row].lanes = shuffle<left_blocks<Size>>(upper, lower);
      rows[row + Size].lanes = shuffle<right_blocks<Size>>(upper, lower);
    }
    if constexpr (Size > 1) transpose<Size / 2>(rows);
  }

  // Lane orders for shuffle().
  static constexpr int even_lanes(int lane) { return 2 * lane; }
  static constexpr int odd_lanes(int lane) { return 2 * lane + 1; }
  template <int Distance>
  static constexpr int opposite(int lane) {
    return lane ^ Distance;
  }
  template <int Size>
  static constexpr int left_blocks(int lane) {
    return (lane & Size) == 0 ? lane : Lanes + lane - Size;
  }
  template <int Size>
  static constexpr int right_blocks(int lane) {
    return left_blocks<Size>(lane) + Size;
  }
};

}  // namespace trainyard::cpu
