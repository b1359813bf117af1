#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "memory.h"

// Race detection. Simulated work runs immediately, so a missing wait never shows in the values. Instead, every access
// is compared with earlier ones using vector clocks, and a conflicting pair that no event or synchronization orders
// fails the simulation.

namespace sim {

/// For each stream, how many of its operations are known to be complete.
class VectorClock {
 public:
  [[nodiscard]] std::uint64_t at(std::size_t stream) const { return stream < ticks_.size() ? ticks_[stream] : 0; }
  [[nodiscard]] bool covers(const VectorClock& other) const;
  void tick(std::size_t stream);
  void join(const VectorClock& other);

 private:
  std::vector<std::uint64_t> ticks_;
};

struct Access {
  const void* begin = nullptr;
  std::size_t bytes = 0;
  bool writes = false;
};

/// Records the accesses of the latest operation on `stream`, whose vector clock is `clock`. `what` must have static
/// lifetime.
void note_access(const Access& access, std::size_t stream, const VectorClock& clock, std::string_view what);

/// Fails if work that the host has not waited for uses the range.
void require_idle(Address begin, std::size_t bytes, const VectorClock& host, std::string_view what);

/// The host has waited for all that `host` covers, and may touch the pinned memory of that work again.
void note_host_wait(const VectorClock& host);

/// For when no work is outstanding.
void forget_accesses();

/// Pinned memory that queued work uses is protected from the host. This lets the simulator itself copy it.
void with_pinned_access(const void* begin, std::size_t bytes, const std::function<void()>& work);

}  // namespace sim
