#pragma once

#include <cstdint>
#include <span>

#include "image/image_format.h"
#include "parallel/executor.h"

namespace trainyard {

/// [images, classes], in fp32 on the host. `pixels` holds at least one image, and the model has a single stage.
Tensor class_probabilities(Executor& executor, const ImageFormat& format, std::span<const std::uint8_t> pixels);

}  // namespace trainyard
