#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

#include "base/backend.h"
#include "model/model_spec.h"
#include "recipe/choices.h"

namespace trainyard {

/// What a block takes for each row of a micro-batch: a token, or an image. A head's costs are for each row that carries
/// loss, and leave out the logits.
struct BlockCost {
  std::vector<std::int64_t> output_shape;  ///< Of the one tensor that it hands on. A head's is that of its logits.
  std::int64_t multiply_adds = 0;          ///< In the forward pass.
  std::int64_t kept_bytes = 0;        ///< From its forward pass to its backward pass, besides its input and output.
  std::int64_t scratch_bytes = 0;     ///< The most that either pass holds for a moment on top of that.
  std::int64_t widened_bytes = 0;     ///< Not by the row: fp32 copies of weights, for a moment.
  bool by_frame = false;              ///< Its rows are an audio encoder's frames.
  std::int64_t query_width = 0;       ///< Of its attention's heads together. 0 if it has none.
  std::int64_t attention_window = 0;  ///< 0 for no limit.
  /// In place of `scratch_bytes` where that is more: what attention's backward pass holds for each row and sample.
  std::int64_t attention_row_bytes = 0;
  std::int64_t attention_sample_bytes = 0;
  std::int64_t attention_fixed_bytes = 0;  ///< On top of those.

  [[nodiscard]] std::int64_t output_elements() const {
    return std::reduce(output_shape.begin(), output_shape.end(), std::int64_t{1}, std::multiplies());
  }
};

/// One for each of the model's blocks. `precision` is resolved.
std::vector<BlockCost> block_costs(const ModelSpec& model, Precision precision, const Backend& backend);

std::vector<BlockCost> decoder_costs(const ModelSpec& model, Precision precision, const Backend& backend);
/// Puts the audio side's in front of a decoder's `costs`.
void add_audio_costs(std::vector<BlockCost>& costs, const ModelSpec& model, Precision precision,
                     const Backend& backend);
std::vector<BlockCost> conv_net_costs(const ModelSpec& model, Precision precision, const Backend& backend);

inline std::int64_t element_bytes(Precision precision) { return precision == Precision::kFp32 ? 4 : 2; }

}  // namespace trainyard
