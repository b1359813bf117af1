#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

#include "recipe/choices.h"

namespace trainyard {

/// A block's compute and memory per row of a micro-batch (a token or an image), for the planner. A head's costs are per
/// loss row and exclude the logits.
struct BlockCost {
  std::vector<std::int64_t> output_shape;  ///< Of one output row. For a head, of its logits.
  std::int64_t multiply_adds = 0;          ///< In the forward pass.
  std::int64_t saved_bytes = 0;            ///< Saved for the backward pass, excluding the input and output.
  std::int64_t scratch_bytes = 0;          ///< The peak of temporaries in either pass, on top of the saved bytes.
  std::int64_t weight_copy_bytes = 0;      ///< Temporary copies of weights. A total, not per row.
  bool rows_are_frames = false;            ///< True for an audio encoder's blocks.
  std::int64_t query_size = 0;             ///< num_heads * head_dim, or 0 without attention.
  std::int64_t attention_window = 0;       ///< 0 for no limit.
  /// Temporaries of attention's backward pass, per row and per sample. They replace `scratch_bytes` if larger.
  std::int64_t attention_row_bytes = 0;
  std::int64_t attention_sample_bytes = 0;
  std::int64_t attention_fixed_bytes = 0;  ///< Added to those two.
  std::int64_t attention_head_dim = 0;
  std::int64_t idle_weights = 0;  ///< Weights that a pass reads but one row does not use: the other experts'.
  /// The widths of the outputs after the first, which travel beside the residual stream.
  std::vector<std::int64_t> carried_widths;
  std::int64_t passed_elements = 0;  ///< Of those outputs, the elements that are this block's inputs, unchanged.

  [[nodiscard]] std::int64_t output_elements() const {
    return std::reduce(output_shape.begin(), output_shape.end(), std::int64_t{1}, std::multiplies()) +
           std::reduce(carried_widths.begin(), carried_widths.end());
  }
};

inline std::int64_t element_bytes(Precision precision) { return precision == Precision::kFp32 ? 4 : 2; }

}  // namespace trainyard
