#pragma once

#include <cstdint>
#include <vector>

#include "plan/model_spec.h"
#include "recipe/choices.h"
#include "recipe/parallel_settings.h"

namespace trainyard {

/// What a block takes for each row of a micro-batch: a token, or an image. A head's costs are for each row that carries
/// loss, and leave out the logits.
struct BlockCost {
  std::vector<std::int64_t> output_shape;  ///< Of the one tensor that it hands on. A head's is that of its logits.
  std::int64_t multiply_adds = 0;          ///< In the forward pass.
  std::int64_t kept_bytes = 0;     ///< From its forward pass to its backward pass, besides its input and output.
  std::int64_t scratch_bytes = 0;  ///< The most that either pass holds for a moment on top of that.
  std::int64_t widened_bytes = 0;  ///< Not by the row: fp32 copies of weights, for a moment.
  bool by_frame = false;           ///< Its rows are an audio encoder's frames.
};

/// One for each of the model's blocks. `precision` and `device` are resolved.
std::vector<BlockCost> block_costs(const ModelSpec& model, Precision precision, DeviceType device);

std::vector<BlockCost> decoder_costs(const ModelSpec& model, Precision precision, DeviceType device);
/// Puts the audio side's in front of a decoder's `costs`.
void add_audio_costs(std::vector<BlockCost>& costs, const ModelSpec& model, Precision precision, DeviceType device);
std::vector<BlockCost> conv_net_costs(const ModelSpec& model, Precision precision, DeviceType device);

inline std::int64_t element_bytes(Precision precision) { return precision == Precision::kFp32 ? 4 : 2; }

}  // namespace trainyard
