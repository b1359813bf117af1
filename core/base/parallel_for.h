#pragma once

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstddef>
#include <thread>
#include <vector>

#include "base/system.h"

namespace trainyard {

/// Calls `work(i)` for each i below `count`, on all usable cores but at most `max_threads`. `work` must not throw.
template <typename Work>
void parallel_for(std::size_t count, const Work& work, int max_threads = INT_MAX) {
  std::atomic<std::size_t> next = 0;
  const auto worker = [&] {
    for (std::size_t i = next++; i < count; i = next++) work(i);
  };
  const int cores = std::min(usable_cores(), max_threads);
  const std::size_t threads = std::min<std::size_t>(cores, count);
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads) others.emplace_back(worker);
  worker();
}

}  // namespace trainyard
