#include "model/model_spec.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace trainyard {

std::int64_t TensorSpec::elements() const {
  return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::vector<std::int64_t> TensorSpec::stored_shape() const {
  return quantized ? std::vector{elements() / kNf4Elements, kNf4Words} : shape;
}

std::int64_t TensorSpec::stored_elements() const {
  return quantized ? elements() / kNf4Elements * kNf4Words : elements();
}

std::vector<CarriedKey> DecoderSpec::carried_into(std::size_t layer) const {
  std::vector<CarriedKey> keys;
  for (const auto& [key, value] : carried) {
    if (value.first_layer <= layer && layer <= value.last_layer) keys.push_back(key);
  }
  return keys;
}

const AudioSpec* ModelSpec::audio() const {
  const auto* decoder_net = std::get_if<DecoderSpec>(&net);
  return decoder_net != nullptr && decoder_net->audio ? &*decoder_net->audio : nullptr;
}

bool ModelSpec::has_frozen(ModelPart part) const {
  return std::ranges::any_of(tensors, [&](const TensorSpec& tensor) { return tensor.part == part && !tensor.trained; });
}

double ModelSpec::lora_scale() const {
  const auto rank = static_cast<double>(lora->rank);
  return lora->alpha / (lora->rslora ? std::sqrt(rank) : rank);
}

std::vector<AdapterSpec> ModelSpec::adapters() const {
  std::vector<AdapterSpec> all;
  if (!lora) return all;
  const auto& decoder_net = std::get<DecoderSpec>(net);
  for (const auto& adapter : {decoder_net.tokens_adapter, decoder_net.positions_adapter, decoder_net.head_adapter}) {
    if (adapter) all.push_back(*adapter);
  }
  if (decoder_net.layer_inputs) {
    const std::vector<AdapterSpec>& projected = decoder_net.layer_inputs->projection.adapters;
    all.insert(all.end(), projected.begin(), projected.end());
  }
  for (const LayerSpec& layer : decoder_net.layers) {
    for (const LinearSpec& linear : layer.linears) {
      all.insert(all.end(), linear.adapters.begin(), linear.adapters.end());
    }
  }
  return all;
}

bool ModelSpec::unties_head() const {
  return std::ranges::any_of(tensors, [](const TensorSpec& tensor) { return tensor.copy_of.has_value(); });
}

std::size_t ModelSpec::first_trained_block() const {
  const auto trains = [&](const BlockTensors& block) {
    return std::ranges::any_of(block, [&](const TensorGroup& group) { return tensors[group.front()].trained; });
  };
  return std::ranges::find_if(blocks, trains) - blocks.begin();
}

bool module_contains(const std::string& module, const std::string& name) {
  return ("." + name + ".").find("." + module + ".") != std::string::npos;
}

ModelSpec with_quantization(ModelSpec model, Quantization quantization) {
  const auto can_quantize = [&](TensorId id) {
    const TensorSpec& tensor = model.tensors[id];
    // Each expert's matrix is dequantized by itself.
    const std::int64_t matrices = tensor.shape.size() == 3 ? tensor.shape.front() : 1;
    const bool is_wanted = quantization == Quantization::kNf4 || tensor.block_format == BlockFormat::kMxfp4;
    return is_wanted && !tensor.trained && tensor.elements() / matrices % kNf4Elements == 0;
  };
  for (const LayerSpec& layer : std::get<DecoderSpec>(model.net).layers) {
    for (const LinearSpec& linear : layer.linears) {
      const bool quantized = std::ranges::all_of(linear.weights, can_quantize);
      for (const TensorId id : linear.weights) model.tensors[id].quantized = quantized;
    }
  }
  return model;
}

}  // namespace trainyard
