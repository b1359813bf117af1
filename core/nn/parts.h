#pragma once

#include <map>
#include <memory>
#include "nn/modules.h"

// The forward passes of the parts in core/model/parts.

namespace trainyard {

struct AttentionSpec;
struct DeltaRuleSpec;
struct ExpertsSpec;
struct LayerInputSpec;
struct MlpSpec;

/// The values that travel between blocks beside the residual stream, each [tokens, width].
using CarriedValues = std::map<CarriedKey, Tensor>;

/// One forward pass of one layer.
struct LayerPass {
  const DecoderModules& modules;
  const Batch& batch;
  std::size_t index = 0;
  CarriedValues& carried;  ///< A part adds those of DecoderSpec::carried that it makes.

  [[nodiscard]] const CacheSpec& cache() const { return modules.net.layers[index].cache; }
};

// Each maps [tokens, hidden_size] to a new tensor of that shape, which the caller may overwrite.
Tensor apply_part(const AttentionSpec& spec, const Recomputable& x, const LayerPass& pass);
Tensor apply_part(const DeltaRuleSpec& spec, const Recomputable& x, const LayerPass& pass);
Tensor apply_part(const ExpertsSpec& spec, const Recomputable& x, const LayerPass& pass);
Tensor apply_part(const LayerInputSpec& spec, const Recomputable& x, const LayerPass& pass);
Tensor apply_part(const MlpSpec& spec, const Recomputable& x, const LayerPass& pass);

/// Returns every layer's per-layer input, from the tokens' scaled embeddings.
CarriedValues make_layer_inputs(const Tensor& embeddings, const DecoderModules& modules, const Batch& batch);

/// The block of one layer.
std::unique_ptr<Block> make_layer_block(const DecoderModules& modules, std::size_t index);

/// Returns the inputs of a layer: the residual stream, and then its carried values.
Tensors inputs_of_layer(const DecoderSpec& net, std::size_t layer, const Tensor& residual,
                        const CarriedValues& carried);

}  // namespace trainyard
