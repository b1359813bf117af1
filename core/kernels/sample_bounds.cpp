#include "kernels/sample_bounds.h"

namespace trainyard {

SampleBounds SampleBounds::of(std::vector<std::int64_t> lengths, at::Device device) {
  std::vector<std::int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return {std::move(lengths), to_device(offsets, device).to(at::kInt)};
}

}  // namespace trainyard
