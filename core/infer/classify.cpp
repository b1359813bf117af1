#include "infer/classify.h"

#include <ATen/ops/cat.h>

#include <algorithm>

namespace trainyard {

Tensor class_probabilities(Executor& executor, const ImageFormat& format, std::span<const std::uint8_t> pixels) {
  constexpr std::size_t kImagesAtOnce = 256;
  const std::size_t image_bytes = format.image_bytes();
  Tensors parts;
  while (!pixels.empty()) {
    const auto some = pixels.first(std::min(pixels.size(), kImagesAtOnce * image_bytes));
    const MicroBatch images{.lengths = std::vector<std::int64_t>(some.size() / image_bytes, 1),
                            .pixels = {some.begin(), some.end()}};
    const Batch batch = make_batch(images, executor.plan(), executor.mesh().device, std::nullopt);
    parts.push_back(executor.logits(batch).softmax(1).cpu());
    pixels = pixels.subspan(some.size());
  }
  return at::cat(parts);
}

}  // namespace trainyard
