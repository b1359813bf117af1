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

BlockCost cost_of(const LayerInputSource& source, const CostContext& context) {
  const TensorSpec& table = context.model.tensors[source.table];
  const std::int64_t width = table.shape.back();
  const std::int64_t layers = width / context.model.decoder().layer_input_size;
  // The norm saves its input. The table's gradient is widened to fp32 before it is added.
  const bool widens = table.trained && context.bytes < kFloatBytes;
  BlockCost cost{.saved_bytes = width * context.bytes + layers * kFloatBytes,
                 .scratch_bytes = width * (2 * context.bytes + (widens ? kFloatBytes : 0))};
  context.add_linear(cost, source.projection, 0);
  return cost;
}

LayerInputSpec declare(const LayerInputPart& /*part*/, SpecBuilder& builder) {
  const std::int64_t hidden_size = builder.decoder().hidden_size;
  const std::int64_t size = builder.decoder().layer_input_size;
  builder.read_carried({CarriedKey::Kind::kLayerInput, builder.layer_index()}, size, 0);
  return {builder.add_linear({{"per_layer_input_gate"}, hidden_size, {size}}),
          builder.add_linear({{"per_layer_projection"}, size, {hidden_size}, false, true})};
}

BlockCost cost_of(const LayerInputSpec& spec, const CostContext& context) {
  const std::int64_t size = context.model.decoder().layer_input_size;
  // The gate is saved. The per-layer input counts as an output of the embedding block.
  BlockCost cost{.saved_bytes = size * context.bytes,
                 .scratch_bytes = (3 * size + 2 * context.hidden_size()) * context.bytes};
  context.add_linear(cost, spec.gate, context.saved_inputs);
  context.add_linear(cost, spec.projection, 0);
  return cost;
}

}  // namespace trainyard
