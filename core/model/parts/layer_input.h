#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "model/block_cost.h"
#include "model/model_spec.h"

namespace trainyard {

class SpecBuilder;
struct CostContext;

/// Gemma 4's use of a per-layer input p: projection(GELU(gate(x))·p).
struct LayerInputPart {};

struct LayerInputSpec {
  LinearSpec gate;
  LinearSpec projection;
};

/// Adds the embedding block's tensors that make the per-layer inputs.
LayerInputSource declare_layer_input_source(SpecBuilder& builder);
BlockCost cost_of(const LayerInputSource& source, const CostContext& context);

LayerInputSpec declare(const LayerInputPart& part, SpecBuilder& builder);
BlockCost cost_of(const LayerInputSpec& spec, const CostContext& context);

}  // namespace trainyard
