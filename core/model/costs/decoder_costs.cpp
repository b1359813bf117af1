#include "model/costs/block_costs.h"
#include "model/parts/cost_context.h"
#include "model/parts/part.h"

namespace trainyard {
namespace {

/// Gives a block the inputs of the layer that follows it as its outputs.
BlockCost with_outputs(BlockCost cost, const DecoderSpec& net, std::size_t next_layer) {
  cost.output_shape = {net.decoder.hidden_size};
  for (const CarriedKey key : net.carried_into(next_layer)) {
    const CarriedValue& value = net.carried.at(key);
    cost.carried_widths.push_back(value.width);
    if (value.first_layer < next_layer) cost.passed_elements += value.width;
  }
  return cost;
}

BlockCost embedding_cost(const DecoderSpec& net, const CostContext& context) {
  const std::int64_t hidden_size = net.decoder.hidden_size;
  BlockCost cost = net.layer_inputs ? cost_of(*net.layer_inputs, context) : BlockCost();
  prepend_cost(cost, {.multiply_adds = hidden_size, .scratch_bytes = hidden_size * kFloatBytes});
  return cost;
}

BlockCost head_cost(const DecoderSpec& net, const CostContext& context) {
  const Decoder& decoder = net.decoder;
  // A LoRA adapter saves its input, and the hidden states are concatenated with its low-rank activations.
  const std::int64_t adapter = net.head_adapter ? 2 * (decoder.hidden_size + context.model.lora->rank) : 0;
  return {.output_shape = {decoder.vocab_size},
          .multiply_adds = decoder.vocab_size * decoder.hidden_size,
          .saved_bytes = (2 * decoder.hidden_size + adapter) * context.bytes,
          .scratch_bytes = decoder.hidden_size * context.bytes};
}

}  // namespace

std::vector<BlockCost> decoder_costs(const ModelSpec& model, Precision precision, const Backend& backend) {
  const auto& net = std::get<DecoderSpec>(model.net);
  const CostContext context{model, backend, element_bytes(precision)};
  std::vector<BlockCost> costs = {with_outputs(embedding_cost(net, context), net, 0)};
  for (std::size_t index = 0; index < net.layers.size(); ++index) {
    costs.push_back(with_outputs(cost_of(net.layers[index].branches, context), net, index + 1));
  }
  costs.push_back(head_cost(net, context));
  if (model.audio() != nullptr) add_audio_costs(costs, model, precision);
  return costs;
}

}  // namespace trainyard
