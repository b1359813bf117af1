#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "image/image_format.h"

namespace trainyard {

/// A square convolution with a bias, then ReLU, then a max-pool whose windows do not overlap.
struct ConvLayer {
  std::string name;
  std::int64_t channels = 0;
  std::int64_t kernel = 0;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t pool = 1;  ///< The pooling window, clamped to the feature map. A remainder is dropped.
};

/// The hyperparameters of an image classifier: convolutions, then a linear head.
struct ConvNet {
  ImageFormat images;
  std::vector<ConvLayer> layers;
  std::string head;
};

}  // namespace trainyard
