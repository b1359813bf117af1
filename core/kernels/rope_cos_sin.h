#pragma once

#include "device/device.h"

namespace trainyard {

/// RoPE's cos and sin for each token, each [tokens, 1, rotated pairs].
struct RopeCosSin {
  Tensor cos;
  Tensor sin;
};

}  // namespace trainyard
