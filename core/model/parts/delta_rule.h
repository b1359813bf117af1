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

/// Qwen3.5's linear attention: a short causal convolution, and then the gated delta rule.
struct DeltaRulePart {
  std::int64_t num_key_heads = 0;
  std::int64_t num_value_heads = 0;  ///< Each key head serves consecutive value heads.
  std::int64_t key_dim = 0;          ///< Of one head.
  std::int64_t value_dim = 0;
  std::int64_t conv_width = 0;

  /// The queries, keys and values.
  [[nodiscard]] std::int64_t conv_channels() const { return 2 * num_key_heads * key_dim + value_size(); }
  [[nodiscard]] std::int64_t value_size() const { return num_value_heads * value_dim; }
};

struct DeltaRuleSpec {
  DeltaRulePart part;
  LinearSpec in_proj;  ///< in_proj_qkv, in_proj_z, in_proj_b and in_proj_a.
  TensorId conv = 0;
  TensorId dt_bias = 0;
  TensorId a_log = 0;
  TensorId norm = 0;  ///< Multiplies by its plain weight, whatever the model's other norms do.
  LinearSpec out_proj;
};

DeltaRuleSpec declare(const DeltaRulePart& part, SpecBuilder& builder);
BlockCost cost_of(const DeltaRuleSpec& spec, const CostContext& context);

}  // namespace trainyard
