#include <algorithm>

#include "model/costs/block_costs.h"

// Mirrors the tensors that ops/convolution.cpp and nn/conv_net_blocks.cpp allocate.

namespace trainyard {
namespace {

constexpr std::int64_t kFloatBytes = 4;
constexpr std::int64_t kIndexBytes = 8;

/// `stored` is the element size of activations, in bytes.
BlockCost convolution_cost(const ConvSpec& layer, bool is_first, std::int64_t stored) {
  const std::int64_t padded_side = (layer.side - 1) * layer.stride + layer.taps;
  const std::int64_t patch = layer.taps * layer.taps * layer.input_channels;
  const std::int64_t inputs = layer.input_side * layer.input_side * layer.input_channels;
  const std::int64_t padded = padded_side * padded_side * layer.input_channels;
  const std::int64_t patches = layer.side * layer.side * patch;
  const std::int64_t outputs = layer.side * layer.side * layer.channels;
  const std::int64_t pooled = layer.pooled_side() * layer.pooled_side() * layer.channels;

  const std::int64_t pool_saved = layer.pool > 1 ? outputs * stored + pooled * kIndexBytes : 0;
  // The convolution's forward pass runs before the pool saves anything, and its backward pass after that is freed.
  const std::int64_t forward = patches * stored + outputs * kFloatBytes;
  const std::int64_t output_gradient = outputs * stored;
  const std::int64_t backward = output_gradient + (patches + padded) * (is_first ? stored : kFloatBytes);
  return {.output_shape = {layer.pooled_side(), layer.pooled_side(), layer.channels},
          .multiply_adds = outputs * patch,
          .saved_bytes = pool_saved + (is_first ? inputs * stored : 0),
          .scratch_bytes = std::max(std::max(forward, backward) - pool_saved, (outputs + pooled) * stored),
          .weight_copy_bytes = layer.channels * patch * kFloatBytes};
}

}  // namespace

std::vector<BlockCost> conv_net_costs(const ModelSpec& model, Precision precision) {
  const auto& net = std::get<ConvNetSpec>(model.net);
  const std::int64_t stored = element_bytes(precision);
  std::vector<BlockCost> costs;
  costs.reserve(net.layers.size() + 1);
  for (const ConvSpec& layer : net.layers) costs.push_back(convolution_cost(layer, costs.empty(), stored));

  const TensorSpec& head = model.tensors[net.head];
  costs.push_back({.output_shape = {head.shape.front()},
                   .multiply_adds = head.elements(),
                   .scratch_bytes = head.shape.back() * stored});
  return costs;
}

}  // namespace trainyard
