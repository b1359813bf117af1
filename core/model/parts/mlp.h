#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "model/block_cost.h"
#include "model/model_spec.h"
#include "model/parts/activation.h"

namespace trainyard {

class SpecBuilder;
struct CostContext;

struct MlpPart {
  /// With a gated activation: the gate and then the up projection, or one fused module.
  std::vector<std::string> up_proj = {"mlp.gate_proj", "mlp.up_proj"};
  std::string down_proj = "mlp.down_proj";
  std::int64_t intermediate_size = 0;
  Activation activation = Activation::kSwiglu;
  bool bias = false;
};

struct MlpSpec {
  MlpPart part;
  LinearSpec up_proj;
  LinearSpec down_proj;
};

MlpSpec declare(const MlpPart& part, SpecBuilder& builder);
BlockCost cost_of(const MlpSpec& spec, const CostContext& context);

}  // namespace trainyard
