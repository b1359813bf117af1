#pragma once

#include "device/device.h"
#include "model/source/base_weights.h"
#include "plan/chunk_layout.h"

// Reads stacked experts that a base model stores as MXFP4.

namespace trainyard {

/// Returns a range of the tensor's 4-bit blocks as [blocks, words], with no value changed.
Tensor read_mxfp4_blocks(const BaseWeights& base, TensorId tensor, Range blocks);

/// Returns a range of the elements of [experts, inputs, outputs] in bf16, which holds them exactly.
Tensor read_mxfp4_elements(const BaseWeights& base, TensorId tensor, Range range);

}  // namespace trainyard
