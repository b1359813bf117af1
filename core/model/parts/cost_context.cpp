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
  for (const AdapterSpec& adapter : linear.adapters) {
    if (!adapter.magnitude) continue;
    // DoRA saves a module's outputs before their gains. Its backward pass copies the layer's gradient, and a module's
    // part of that again in fp32. The CPU mixes dtypes by converting a whole operand, which for the norms is the
    // weight.
    const std::int64_t outputs = model.tensors[*adapter.magnitude].elements();
    const std::int64_t all_outputs = outputs * elements / model.tensors[adapter.base].elements();
    const bool converts = !backend.is_gpu && bytes != kFloatBytes;
    cost.saved_bytes += outputs * bytes;
    cost.scratch_bytes = std::max(
        cost.scratch_bytes, (all_outputs + 2 * hidden_size()) * bytes + outputs * kFloatBytes * (converts ? 2 : 1));
    if (!converts) continue;
    const std::int64_t copy_bytes = model.tensors[adapter.base].elements() * kFloatBytes;
    cost.weight_copy_bytes = std::max(cost.weight_copy_bytes, copy_bytes + (weight.quantized ? elements * bytes : 0));
  }
}

void prepend_cost(BlockCost& later, const BlockCost& earlier) {
  // By the time of the earlier work's backward pass, the later work has freed what it saved.
  const std::int64_t freed = later.saved_bytes;
  later.scratch_bytes = std::max(later.scratch_bytes, earlier.scratch_bytes - freed);
  later.weight_copy_bytes = std::max(later.weight_copy_bytes, earlier.weight_copy_bytes);
  later.multiply_adds += earlier.multiply_adds;
  later.idle_weights += earlier.idle_weights;
  later.saved_bytes += earlier.saved_bytes;
  // A layer has one part that mixes tokens, so these need no maximum.
  if (earlier.attention_row_bytes != 0) later.attention_row_bytes = earlier.attention_row_bytes - freed;
  later.attention_sample_bytes += earlier.attention_sample_bytes;
  later.attention_fixed_bytes += earlier.attention_fixed_bytes;
  later.attention_head_dim += earlier.attention_head_dim;
  later.attention_window += earlier.attention_window;
  later.query_size += earlier.query_size;
}

}  // namespace trainyard
