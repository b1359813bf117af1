#pragma once

#include "base/nf4_layout.h"
#include "device/device.h"

namespace trainyard {

/// A parameter as operators see it: two views into a chunk, outside autograd. An operator's backward pass reads both
/// again and accumulates directly into `gradient`, so the executor may move or free them between the passes.
struct Weight {
  Tensor value;
  Tensor gradient;  ///< fp32. Undefined except while its chunk's gradient is open.
  bool trained = false;
  std::int64_t quantized_columns = 0;  ///< If not 0, `value` is the 4-bit blocks of a matrix with this many columns.
  BlockFormat block_format = BlockFormat::kNf4;
};

}  // namespace trainyard
