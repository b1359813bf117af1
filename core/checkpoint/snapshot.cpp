#include "checkpoint/snapshot.h"

#include "device/memory.h"

namespace trainyard {

bool Snapshot::reserve(const Pieces& pieces, at::Device device) try {
  std::int64_t elements = 0;
  for (const Tensor& value : pieces.values) elements += value.numel();
  if (!buffer_.defined() && elements > 0) buffer_ = pinned_tensor(elements, at::kFloat, device);
  return true;
} catch (const c10::OutOfMemoryError&) {
  return false;
}

void Snapshot::take(Pieces& pieces, at::Device device) {
  if (!buffer_.defined()) return;
  std::int64_t begin = 0;
  for (Tensor& value : pieces.values) {
    value = part_of(buffer_, {begin, begin + value.numel()}).copy_(value, /*non_blocking=*/true);
    begin += value.numel();
  }
  synchronize(device);
  pieces.values = {buffer_};
}

}  // namespace trainyard
