#include "model/parts/layer_input.h"
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {

LayerInputSource declare_layer_input_source(SpecBuilder& builder) {
  const Decoder& decoder = builder.decoder();
  const std::int64_t width = std::ssize(decoder.layers) * decoder.layer_input_size;
  return {builder.add_tensor("embed_tokens_per_layer.weight", {decoder.vocab_size, width},
                             {Init::Kind::kNormal, decoder.init_std}),
          builder.add_linear({{"per_layer_model_projection"}, decoder.hidden_size, {width}}),
          *builder.add_norm("per_layer_projection_norm", decoder.layer_input_size)};
}

LayerInputSpec declare(const LayerInputPart& /*part*/, SpecBuilder& builder) {
  const std::int64_t hidden_size = builder.decoder().hidden_size;
  const std::int64_t size = builder.decoder().layer_input_size;
  builder.read_carried({CarriedKey::Kind::kLayerInput, builder.layer_index()}, size, 0);
  return {builder.add_linear({{"per_layer_input_gate"}, hidden_size, {size}}),
          builder.add_linear({{"per_layer_projection"}, size, {hidden_size}, false, true})};
}

BlockCost cost_of(const LayerInputSpec& spec, const CostContext& context) {
  BlockCost cost;
  context.add_linear(cost, spec.gate, context.saved_inputs);
  context.add_linear(cost, spec.projection, 0);
  return cost;
}

}  // namespace trainyard
