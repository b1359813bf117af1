#include "infer/classify.h"

#include <ATen/ops/cat.h>

#include <algorithm>

#include "infer/inference_batch.h"

namespace trainyard {

Tensor class_probabilities(Executor& executor, const ImageFormat& format, std::span<const std::uint8_t> pixels) {
  constexpr std::size_t kBatchSize = 256;
  const std::size_t image_bytes = format.image_bytes();
  Tensors parts;
  while (!pixels.empty()) {
    const auto batch_pixels = pixels.first(std::min(pixels.size(), kBatchSize * image_bytes));
    const MicroBatch images{.lengths = std::vector<std::int64_t>(batch_pixels.size() / image_bytes, 1),
                            .pixels = {batch_pixels.begin(), batch_pixels.end()}};
    parts.push_back(executor.logits(inference_batch(executor, images)).softmax(1).cpu());
    pixels = pixels.subspan(batch_pixels.size());
  }
  return at::cat(parts);
}

}  // namespace trainyard
