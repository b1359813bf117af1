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
  std::int64_t pool = 1;  ///< Its window. It drops a remainder, but takes a map smaller than the window whole.
};

/// Convolutions, then one linear map to the classes.
struct ConvNet {
  ImageFormat images;
  std::vector<ConvLayer> layers;
  std::string head;
};

}  // namespace trainyard
