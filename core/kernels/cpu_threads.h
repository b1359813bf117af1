#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <type_traits>

#include "system/cpu_features.h"

// Runs the CPU kernels with the right instructions, on LibTorch's threads.

namespace trainyard {

/// Calls `work` with a constant, the number of floats per vector, compiled for the instruction set of that width.
/// `flatten` inlines everything that `work` calls, so that all of it gets those instructions.
template <typename Work>
[[gnu::flatten, gnu::noinline]] void with_instructions(std::integral_constant<int, 4> lanes, const Work& work) {
  work(lanes);
}

#ifdef __x86_64__
template <typename Work>
[[gnu::flatten, gnu::noinline, gnu::target("avx2,fma")]] void with_instructions(std::integral_constant<int, 8> lanes,
                                                                                const Work& work) {
  work(lanes);
}

template <typename Work>
[[gnu::flatten, gnu::noinline, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] void with_instructions(
    std::integral_constant<int, 16> lanes, const Work& work) {
  work(lanes);
}
#endif

template <typename Work>
void with_instructions([[maybe_unused]] VectorUnit unit, const Work& work) {
#ifdef __x86_64__
  if (unit == VectorUnit::kAvx512) return with_instructions(std::integral_constant<int, 16>(), work);
  if (unit == VectorUnit::kAvx2) return with_instructions(std::integral_constant<int, 8>(), work);
#endif
  with_instructions(std::integral_constant<int, 4>(), work);
}

/// The number of threads that work on this many elements pays for waking. It is 1 inside other parallel work.
std::int64_t useful_threads(std::int64_t elements);

/// Calls `work(begin, end)` on runs of items. Each thread goes through a contiguous share, which suits the caches, and
/// then helps with the others' shares, since neither items nor cores are equally fast.
void for_each_run(std::int64_t items, std::int64_t elements_per_item,
                  c10::function_ref<void(std::int64_t, std::int64_t)> work);

/// Runs `work` for each item, with the unit's instructions. `work` takes the item's index and, optionally, the constant
/// of with_instructions().
template <typename Work>
void for_each_on(VectorUnit unit, std::int64_t items, std::int64_t elements_per_item, const Work& work) {
  for_each_run(items, elements_per_item, [&](std::int64_t begin, std::int64_t end) {
    with_instructions(unit, [&]([[maybe_unused]] auto lanes) {
      for (std::int64_t item = begin; item < end; ++item) {
        if constexpr (std::is_invocable_v<Work, std::int64_t>) {
          work(item);
        } else {
          work(item, lanes);
        }
      }
    });
  });
}

}  // namespace trainyard
