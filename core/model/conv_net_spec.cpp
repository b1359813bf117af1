#include <algorithm>
#include <cmath>
#include <utility>

#include "model/model_spec.h"

// Builds the ModelSpec of a convolutional image classifier.

namespace trainyard {
namespace {

/// Adds a block with one weight and one bias, and returns their ids.
std::pair<TensorId, TensorId> add_block(ModelSpec& spec, const std::string& module,
                                        const std::vector<std::int64_t>& shape, Init init) {
  const TensorId weight = spec.tensors.size();
  spec.tensors.push_back({module + ".weight", shape, init});
  spec.tensors.push_back({module + ".bias", {shape.front()}});
  spec.blocks.push_back({TensorGroup{weight}, TensorGroup{weight + 1}});
  return {weight, weight + 1};
}

ConvSpec add_convolution(ModelSpec& spec, const ConvLayer& layer, std::int64_t side, std::int64_t channels) {
  const Init kaiming{Init::Kind::kNormal, std::sqrt(2 / static_cast<double>(channels * layer.kernel * layer.kernel))};
  const auto [weight, bias] =
      add_block(spec, layer.name, {layer.channels, channels, layer.kernel, layer.kernel}, kaiming);

  const std::int64_t all_outputs = (side + 2 * layer.padding - layer.kernel) / layer.stride + 1;
  const std::int64_t pool = std::min(layer.pool, all_outputs);
  const std::int64_t outputs = all_outputs / pool * pool;
  // Tap t of output i reads the input at i * stride + t - padding.
  const std::int64_t first_tap = std::max<std::int64_t>(0, layer.padding - (outputs - 1) * layer.stride);
  return {.weight = weight,
          .bias = bias,
          .input_side = side,
          .input_channels = channels,
          .channels = layer.channels,
          .stride = layer.stride,
          .padding = layer.padding,
          .first_tap = first_tap,
          .taps = std::min(layer.kernel, side + layer.padding) - first_tap,
          .side = outputs,
          .pool = pool};
}

}  // namespace

ModelSpec make_model_spec(const ConvNet& net) {
  ModelSpec spec;
  ConvNetSpec parts;
  std::int64_t side = net.images.side;
  std::int64_t channels = 1;
  for (const ConvLayer& layer : net.layers) {
    side = parts.layers.emplace_back(add_convolution(spec, layer, side, channels)).pooled_side();
    channels = layer.channels;
  }
  const std::int64_t features = side * side * channels;
  const std::int64_t classes = std::ssize(net.images.classes);
  const Init xavier{Init::Kind::kUniform, std::sqrt(6 / static_cast<double>(features + classes))};
  std::tie(parts.head, parts.head_bias) = add_block(spec, net.head, {classes, features}, xavier);
  spec.net = std::move(parts);
  return spec;
}

}  // namespace trainyard
