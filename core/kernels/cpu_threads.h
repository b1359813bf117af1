#pragma once

#include <c10/util/Exception.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "system/cpu_features.h"

namespace trainyard {

/// Calls `work` for each item of a range, compiled once per instruction set. `flatten` inlines everything that `work`
/// calls, so that all of it gets the target's instructions.
template <typename Work>
struct Ranges {
  using Index = std::int64_t;

  template <int Lanes>
  static void run(Index begin, Index end, void* erased) {
    Work& work = *static_cast<Work*>(erased);
    for (Index item = begin; item < end; ++item) {
      if constexpr (std::is_invocable_v<Work, Index>) {
        work(item);
      } else {
        work(item, std::integral_constant<int, Lanes>());
      }
    }
  }

  [[gnu::flatten]] static void baseline(Index begin, Index end, void* work) { run<4>(begin, end, work); }

#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2,fma")]] static void avx2(Index begin, Index end, void* work) {
    run<8>(begin, end, work);
  }

  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] static void avx512(Index begin, Index end,
                                                                                             void* work) {
    run<16>(begin, end, work);
  }
#endif

  static ParallelFunc on([[maybe_unused]] VectorUnit unit) {
#ifdef __x86_64__
    if (unit != VectorUnit::kBaseline) return unit == VectorUnit::kAvx512 ? avx512 : avx2;
#endif
    return baseline;
  }
};

/// Runs `work` for each item, on LibTorch's threads if there are enough elements to pay for waking them. `work` takes
/// the item's index and, optionally, a constant with the number of floats per vector.
template <typename Work>
void for_each_on(VectorUnit unit, std::int64_t items, std::int64_t elements_per_item, Work work) {
  constexpr std::int64_t kMinElementsPerThread = 1 << 14;
  const std::int64_t grain = std::max<std::int64_t>(1, kMinElementsPerThread / elements_per_item);
  TORCH_CHECK(torch_parallel_for(0, items, grain, Ranges<Work>::on(unit), &work) == AOTI_TORCH_SUCCESS);
}

}  // namespace trainyard
