// The engine's CUDA source, compiled for the host with one element type.

#include "kernel_module.h"

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "thread_block.h"

// What NVRTC provides.
#define __CUDACC_RTC__
#define __device__
#define __forceinline__ inline
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#define __expf expf

namespace {

sim::Extent threadIdx;
sim::Extent blockIdx;
sim::Extent blockDim;
sim::Extent gridDim;

using std::min;  // NOLINT(misc-unused-using-decls): the kernels use it.
float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
float __fdividef(float a, float b) { return a / b; }
float rsqrtf(float x) { return 1 / std::sqrt(x); }
void __syncthreads() { sim::wait_for_block(); }
void __syncwarp() { sim::exchange_in_warp(0, 0); }

template <typename Value>
Value __shfl_xor_sync(unsigned /*all lanes*/, Value value, int lane_mask) {
  return std::bit_cast<Value>(sim::exchange_in_warp(std::bit_cast<std::uint32_t>(value), lane_mask));
}

// Host versions of the source's inline PTX.
[[maybe_unused]] unsigned short round_to_bf16(float value) { return c10::BFloat16(value).x; }
[[maybe_unused]] unsigned short round_to_fp16(float value) { return c10::Half(value).x; }
[[maybe_unused]] float widen_fp16(unsigned short bits) { return c10::Half(bits, c10::Half::from_bits()); }

}  // namespace

// clang-format off
#include <element_maths.h>
#include <gpu_kernels.cu>
#include <gpu_capped_attention.cu>
#include <expert_maths.h>
#include <gpu_experts.cu>
#include <gpu_grouped_matmul.cu>
// clang-format on

namespace {

/// A launch's arguments, by position.
struct Given {
  sim::Extent grid;
  sim::Extent block;
  void** arguments;

  [[nodiscard]] Index index(int place) const { return *static_cast<Index*>(arguments[place]); }
  [[nodiscard]] Index number(int place) const { return *static_cast<int*>(arguments[place]); }
};

using Counts = std::vector<Index>;

template <typename Parameter>
Parameter argument_at(void* place) {
  const Parameter value = *static_cast<Parameter*>(place);
  if constexpr (std::is_pointer_v<Parameter>) return static_cast<Parameter>(sim::values_at(value));
  return value;
}

template <typename Parameter>
void add_access(std::vector<sim::Access>& accesses, std::string_view kernel, void* place, const Counts& counts) {
  if constexpr (std::is_pointer_v<Parameter>) {
    using Pointee = std::remove_pointer_t<Parameter>;
    const Parameter pointer = *static_cast<Parameter*>(place);
    if (sim::address_of(pointer) % alignof(Pointee) != 0) {
      sim::fail(fmt::format("illegal launch: pointer {} of {} is misaligned", accesses.size(), kernel));
    }
    const std::size_t bytes = pointer == nullptr ? 0 : counts.at(accesses.size()) * sizeof(Pointee);
    accesses.push_back({pointer, bytes, !std::is_const_v<Pointee>});
  }
}

/// `counts` gives the number of elements that the kernel accesses through each pointer. Non-const pointers are writes.
template <typename... Parameters>
sim::Kernel kernel(std::string_view name, void (*body)(Parameters...), Counts (*counts)(const Given&)) {
  const auto accesses = [=](sim::Extent grid, sim::Extent block, void** arguments) {
    const Counts items = counts({grid, block, arguments});
    std::vector<sim::Access> found;
    (add_access<Parameters>(found, name, *arguments++, items), ...);
    return found;
  };
  const auto run = [=](sim::Extent grid, sim::Extent block, void** arguments) {
    const auto values = [&]<std::size_t... kPlaces>(std::index_sequence<kPlaces...>) {
      return std::tuple(argument_at<Parameters>(arguments[kPlaces])...);
    }(std::index_sequence_for<Parameters...>());
    gridDim = grid;
    blockDim = block;
    for (unsigned number = 0; number < grid.x * grid.y * grid.z; ++number) {
      blockIdx = {number % grid.x, number / grid.x % grid.y, number / (grid.x * grid.y)};
      sim::run_block(block, threadIdx, [&] { std::apply(body, values); });
    }
  };
  return {name, accesses, run};
}

Counts of_rms_norm(const Given& given) {
  const Index packs = given.index(6) * given.number(7);
  const bool adds = *static_cast<void**>(given.arguments[1]) != nullptr;
  return {packs, packs, given.number(7) * kLanes, adds ? packs : 0, packs, given.index(6)};
}

Counts of_rms_norm_backward(const Given& given) {
  const Index width = given.number(8);
  const Index packs = given.index(7) * width;
  return {packs, packs, packs, given.index(7), width * kLanes, packs, width * given.grid.x * given.block.y};
}

/// The packs from the first of a matrix to its last.
Index span_of(Index rows, Index packs, Index stride) { return (rows - 1) * stride + packs; }

Counts of_glu(const Given& given) {
  const auto span = [&](int stride) { return span_of(given.index(3), given.number(4), given.number(stride)); };
  return {span(5), span(6), span(4)};
}

Counts of_glu_backward(const Given& given) {
  const auto span = [&](int stride) { return span_of(given.index(5), given.number(6), given.number(stride)); };
  return {span(6), span(7), span(8), span(9), span(9)};
}

Counts of_rope(const Given& given) {
  const Index angles = given.index(4) * given.number(8);
  const Index packs = 2 * given.index(4) * given.number(5) * given.number(7);
  return {packs, angles, angles, packs};
}

Counts of_softmax_loss(const Given& given) {
  const Index rows = given.grid.x;
  return {(rows - 1) * given.index(5) + (given.number(4) + kLanes - 1) / kLanes, rows, rows, rows};
}

Counts of_capped_softmax(const Given& given) {
  const auto& shape = *static_cast<BandShape*>(given.arguments[4]);
  const Index rows = given.grid.x;
  return {rows * shape.keys, 2 * shape.queries, rows * shape.keys, rows};
}

Counts of_capped_softmax_backward(const Given& given) {
  const auto& shape = *static_cast<BandShape*>(given.arguments[7]);
  const Index rows = given.grid.x;
  const Index scores = rows * shape.keys;
  return {scores, scores, 2 * shape.queries, rows, rows, scores, scores};
}

/// The sequences' tokens are values, so it counts only one token for each.
Counts of_capped_decode(const Given& given) {
  const auto& shape = *static_cast<DecodeShape*>(given.arguments[6]);
  const Index sequences = given.grid.x / shape.num_heads;
  return {sequences * (shape.num_heads + 2 * shape.num_kv_heads) * shape.packs,
          2 * shape.num_kv_heads * shape.cache_rows * shape.packs,
          sequences + 1,
          sequences,
          sequences,
          sequences * shape.num_heads * shape.packs};
}

Counts of_dequantize(const Given& given) { return {given.index(2) / 8 * 9, given.index(2)}; }

Counts of_dropout(const Given& given) {
  const Index packs = given.index(3) * given.number(4);
  return {packs, given.index(3), packs};
}

Counts of_adam(const Given& given) { return Counts(5, given.index(5)); }

#include "expert_kernels.h"

}  // namespace

const std::vector<sim::Kernel>* simulated_kernels() {
  static const auto* const kKernels = new std::vector(with_expert_kernels(
      {kernel("rms_norm", rms_norm, of_rms_norm), kernel("rms_norm_backward", rms_norm_backward, of_rms_norm_backward),
       kernel("glu", glu, of_glu), kernel("glu_backward", glu_backward, of_glu_backward), kernel("rope", rope, of_rope),
       kernel("softmax_loss", softmax_loss, of_softmax_loss),
       kernel("capped_softmax", capped_softmax, of_capped_softmax),
       kernel("capped_softmax_backward", capped_softmax_backward, of_capped_softmax_backward),
       kernel("capped_decode", capped_decode, of_capped_decode), kernel("dequantize", dequantize, of_dequantize),
       kernel("dropout", dropout, of_dropout), kernel("adam_fp32", adam_fp32, of_adam),
       kernel("adam_bf16", adam_bf16, of_adam)}));
  return kKernels;
}
