#include "model/parts/cost_context.h"
#include <algorithm>

namespace trainyard {

void CostContext::add_linear(BlockCost& cost, const LinearSpec& linear, std::int64_t inputs) const {
  std::int64_t elements = 0;
  for (const TensorId weight : linear.weights) elements += model.tensors[weight].elements();
  cost.multiply_adds += elements;
  const TensorSpec& weight = model.tensors[linear.weights.front()];
  if (weight.quantized) cost.weight_copy_bytes = std::max(cost.weight_copy_bytes, elements * bytes);
  if (weight.trained || !linear.adapters.empty()) cost.saved_bytes += inputs * bytes;
  if (model.lora) cost.saved_bytes += std::ssize(linear.adapters) * model.lora->rank * bytes;
}

void prepend_cost(BlockCost& later, const BlockCost& earlier) {
  // By the time of the earlier work's backward pass, the later work has freed what it saved.
  const std::int64_t freed = later.saved_bytes;
  later.scratch_bytes = std::max(later.scratch_bytes, earlier.scratch_bytes - freed);
  later.weight_copy_bytes = std::max(later.weight_copy_bytes, earlier.weight_copy_bytes);
  later.multiply_adds += earlier.multiply_adds;
  later.idle_weights += earlier.idle_weights;
  later.saved_bytes += earlier.saved_bytes;
  later.saved_sample_bytes += earlier.saved_sample_bytes;
  // A layer has one part that mixes tokens, so these need no maximum.
  if (earlier.attention_row_bytes != 0) later.attention_row_bytes = earlier.attention_row_bytes - freed;
  later.attention_sample_bytes += earlier.attention_sample_bytes;
  later.attention_fixed_bytes += earlier.attention_fixed_bytes;
  later.attention_head_dim += earlier.attention_head_dim;
  later.attention_window += earlier.attention_window;
  later.query_size += earlier.query_size;
}

}  // namespace trainyard
