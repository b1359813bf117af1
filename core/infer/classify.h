#pragma once

#include <cstdint>
#include <span>

#include "data/image_format.h"
#include "parallel/executor.h"

namespace trainyard {

/// [pictures, classes], in fp32 on the host. `pixels` holds at least one picture, and the model has a single stage.
Tensor class_probabilities(Executor& executor, const ImageFormat& format, std::span<const std::uint8_t> pixels);

}  // namespace trainyard
