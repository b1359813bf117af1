#pragma once

#include <c10/util/Exception.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "base/cpu_features.h"

namespace trainyard {

/// Calls `work` for each item in a range, compiled for one kind of CPU: flattening draws all that it calls in.
template <typename Work>
struct Ranges {
  using Index = std::int64_t;

  template <int Lanes>
  static void walk(Index begin, Index end, void* erased) {
    Work& work = *static_cast<Work*>(erased);
    for (Index item = begin; item < end; ++item) {
      if constexpr (std::is_invocable_v<Work, Index>) {
        work(item);
      } else {
        work(item, std::integral_constant<int, Lanes>());
      }
    }
  }

  [[gnu::flatten]] static void baseline(Index begin, Index end, void* work) { walk<4>(begin, end, work); }

#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2,fma")]] static void avx2(Index begin, Index end, void* work) {
    walk<8>(begin, end, work);
  }

  [[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]] static void avx512(Index begin, Index end,
                                                                                             void* work) {
    walk<16>(begin, end, work);
  }
#endif

  static ParallelFunc on([[maybe_unused]] VectorUnit unit) {
#ifdef __x86_64__
    if (unit != VectorUnit::kBaseline) return unit == VectorUnit::kAvx512 ? avx512 : avx2;
#endif
    return baseline;
  }
};

/// On LibTorch's threads, where there are enough elements to be worth waking them. `work` takes an item's number, and
/// if it likes, a constant that says how many floats a vector holds.
template <typename Work>
void for_each_on(VectorUnit unit, std::int64_t items, std::int64_t elements_each, Work work) {
  constexpr std::int64_t kFewestElements = 1 << 14;
  const std::int64_t grain = std::max<std::int64_t>(1, kFewestElements / elements_each);
  TORCH_CHECK(torch_parallel_for(0, items, grain, Ranges<Work>::on(unit), &work) == AOTI_TORCH_SUCCESS);
}

}  // namespace trainyard
