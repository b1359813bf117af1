#pragma once

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstddef>
#include <thread>
#include <vector>

#include "base/system.h"

namespace trainyard {

/// Calls `work`, which must not throw, with each index below `count`, on every usable core or on `most_threads`.
template <typename Work>
void in_parallel(std::size_t count, const Work& work, int most_threads = INT_MAX) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    for (std::size_t i = next++; i < count; i = next++) work(i);
  };
  const int cores = std::min(usable_cores(), most_threads);
  const std::size_t threads = std::min<std::size_t>(cores, count);
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads) others.emplace_back(take_turns);
  take_turns();
}

}  // namespace trainyard
