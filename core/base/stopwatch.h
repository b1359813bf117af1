#pragma once

#include <chrono>

// The monotonic clock used for all timing.

namespace trainyard {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace trainyard
