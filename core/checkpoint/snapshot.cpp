#include "checkpoint/snapshot.h"

#include "device/memory.h"

namespace trainyard {

void Snapshot::take(Pieces& pieces, at::Device device) {
  std::int64_t elements = 0;
  for (const Tensor& value : pieces.values) elements += value.numel();
  if (elements == 0) return;
  if (!buffer_.defined()) buffer_ = pinned_tensor(elements, at::kFloat, device);

  std::int64_t begin = 0;
  for (Tensor& value : pieces.values) {
    value = part_of(buffer_, {begin, begin + value.numel()}).copy_(value, /*non_blocking=*/true);
    begin += value.numel();
  }
  synchronize(device);
  pieces.values = {buffer_};
}

}  // namespace trainyard
