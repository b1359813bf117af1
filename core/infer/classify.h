#pragma once

#include <cstdint>
#include <span>

#include "image/image_format.h"
#include "parallel/executor.h"

namespace trainyard {

/// Runs an image classifier, and returns [images, classes] in fp32 on the host. `pixels` must hold at least one image,
/// and the model must have a single stage.
Tensor class_probabilities(Executor& executor, const ImageFormat& format, std::span<const std::uint8_t> pixels);

}  // namespace trainyard
