#pragma once

#include <cstdint>
#include <optional>

#include "device/device.h"
#include "plan/offload.h"

namespace trainyard {

/// The memory of one tier's chunks, counted, and held to a budget if there is one.
class Pool {
 public:
  Pool(Tier tier, at::Device device) : tier_(tier), device_(device) {}

  void set_budget(std::optional<std::int64_t> bytes) { budget_ = bytes; }

  /// Flat and not filled. Throws if it would exceed the budget, which a sound plan never asks for.
  [[nodiscard]] Tensor take(std::int64_t elements, at::ScalarType type);
  /// Frees a tensor that take() gave, whoever else refers to it, and leaves it undefined.
  void give_back(Tensor& tensor);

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
