#include "parallel/pool.h"

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "device/memory.h"

namespace trainyard {

Tensor Pool::allocate(std::int64_t elements, at::ScalarType type) {
  const std::int64_t after = live_ + elements * static_cast<std::int64_t>(c10::elementSize(type));
  if (budget_ && after > *budget_) {
    throw std::logic_error(fmt::format("Chunks would take {} bytes of a budget of {}.", after, *budget_));
  }
  Tensor tensor = tier_ == Tier::kHost ? pinned_tensor(elements, type, device_)
                                       : at::empty({elements}, at::TensorOptions(device_).dtype(type));
  live_ = after;
  peak_ = std::max(peak_, live_);
  return tensor;
}

void Pool::deallocate(Tensor& tensor) {
  live_ -= static_cast<std::int64_t>(tensor.nbytes());
  free_storage(tensor);
  tensor.reset();
}

}  // namespace trainyard
