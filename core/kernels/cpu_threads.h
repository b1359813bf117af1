#pragma once

#include <ATen/Parallel.h>
#include <c10/util/Exception.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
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

/// The number of threads that work on this many elements pays for waking.
inline std::int64_t useful_threads(std::int64_t elements) {
  constexpr std::int64_t kMinElementsPerThread = 1 << 14;
  return std::clamp<std::int64_t>(elements / kMinElementsPerThread, 1, at::get_num_threads());
}

/// Calls `work(begin, end)` on runs of items. Threads take runs as they become free, since neither items nor cores are
/// equally fast.
template <typename Work>
void for_each_run(std::int64_t items, std::int64_t elements_per_item, const Work& work) {
  constexpr std::int64_t kRunsPerThread = 8;
  constexpr std::int64_t kMaxElementsPerRun = 1 << 20;
  const std::int64_t threads = std::min(items, useful_threads(items * elements_per_item));
  if (threads <= 1) return work(0, items);
  const std::int64_t run =
      std::max<std::int64_t>(1, std::min(items / (threads * kRunsPerThread), kMaxElementsPerRun / elements_per_item));
  std::atomic<std::int64_t> next = 0;
  // The C interface would reduce an exception, such as that of a failed allocation, to a status code.
  std::exception_ptr error;
  std::once_flag failed;
  auto take_runs = [&] {
    try {
      for (std::int64_t first = next.fetch_add(run); first < items; first = next.fetch_add(run)) {
        work(first, std::min(items, first + run));
      }
    } catch (...) {
      std::call_once(failed, [&] { error = std::current_exception(); });
    }
  };
  const ParallelFunc call = [](std::int64_t, std::int64_t, void* erased) {
    (*static_cast<decltype(take_runs)*>(erased))();
  };
  TORCH_CHECK(torch_parallel_for(0, threads, 1, call, &take_runs) == AOTI_TORCH_SUCCESS);
  if (error) std::rethrow_exception(error);
}

/// Runs `work` for each item, with the unit's instructions. `work` takes the item's index and, optionally, the constant
/// of with_instructions().
template <typename Work>
void for_each_on(VectorUnit unit, std::int64_t items, std::int64_t elements_per_item, const Work& work) {
  for_each_run(items, elements_per_item, [&](std::int64_t begin, std::int64_t end) {
    with_instructions(unit, [&](auto lanes) {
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
