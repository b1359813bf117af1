#include <cmath>
#include <numbers>
#include "model/parts/layer_input.h"
#include "nn/parts.h"
#include "ops/linear.h"

// Gemma 4's per-layer inputs: the embedding block makes them, and they are carried to their layers.

namespace trainyard {

CarriedValues make_layer_inputs(const Tensor& embeddings, const DecoderModules& modules, const Batch& batch) {
  const LayerInputSource& source = *modules.net.layer_inputs;
  const std::int64_t size = modules.net.decoder.layer_input_size;
  // Each is [tokens, layers · size].
  const Tensor projected =
      modules.project({embeddings}, source.projection, batch).mul_(1 / std::sqrt(embeddings.size(1)));
  const Tensor normalized = modules.normalize(projected.view({-1, size}), source.norm).value.view_as(projected);
  const Tensor inputs = embed(batch.ids, modules.weights[source.table])
                            .mul_(rounded_to(embeddings.scalar_type(), std::sqrt(size)))
                            .add_(normalized)
                            .mul_(1 / std::numbers::sqrt2);
  CarriedValues carried;
  for (const Tensor& input : inputs.split(size, 1)) {
    carried.emplace(CarriedKey{CarriedKey::Kind::kLayerInput, carried.size()}, input);
  }
  return carried;
}

Tensor apply_part(const LayerInputSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const Tensor& input = pass.carried.at({CarriedKey::Kind::kLayerInput, pass.index});
  const Recomputable gated = glu(pass.modules.project(x, spec.gate, pass.batch), input, Gate::kGeluTanh);
  return pass.modules.project_and_drop(gated, spec.projection, pass.batch);
}

}  // namespace trainyard
