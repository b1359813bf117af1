#pragma once

#include <cstdint>
#include <optional>

#include "device/device.h"
#include "plan/offload.h"

namespace trainyard {

/// Allocates the chunk buffers of one tier, tracks their live and peak bytes, and enforces an optional budget.
class Pool {
 public:
  Pool(Tier tier, at::Device device) : tier_(tier), device_(device) {}

  void set_budget(std::optional<std::int64_t> bytes) { budget_ = bytes; }

  /// Returns a flat, uninitialized tensor. Throws std::logic_error beyond the budget, which means a bug in the planner.
  [[nodiscard]] Tensor allocate(std::int64_t elements, at::ScalarType type);
  /// Frees the storage of a tensor from allocate(), even if views of it remain, and resets `tensor`.
  void deallocate(Tensor& tensor);

  [[nodiscard]] std::int64_t live_bytes() const { return live_; }
  [[nodiscard]] std::int64_t peak_bytes() const { return peak_; }

 private:
  Tier tier_;
  at::Device device_;
  std::optional<std::int64_t> budget_;
  std::int64_t live_ = 0;
  std::int64_t peak_ = 0;
};

}  // namespace trainyard
