#include "model/parts/delta_rule.h"
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {

DeltaRuleSpec declare(const DeltaRulePart& part, SpecBuilder& builder) {
  const std::int64_t hidden_size = builder.decoder().hidden_size;
  const std::int64_t heads = part.num_value_heads;
  builder.layer().cache.state_elements =
      part.key_dim * part.value_size() + (part.conv_width - 1) * part.conv_channels();
  const DeltaRuleSpec spec{
      .part = part,
      .in_proj = builder.add_linear(
          {{"linear_attn.in_proj_qkv", "linear_attn.in_proj_z", "linear_attn.in_proj_b", "linear_attn.in_proj_a"},
           hidden_size,
           {part.conv_channels(), part.value_size(), heads, heads}}),
      .conv = builder.add_tensor("linear_attn.conv1d.weight", {part.conv_channels(), 1, part.conv_width},
                                 {Init::Kind::kNormal, builder.decoder().init_std}),
      .dt_bias = builder.add_tensor("linear_attn.dt_bias", {heads}, {.value = 1}),
      .a_log = builder.add_tensor("linear_attn.A_log", {heads}, {Init::Kind::kUniform, 2}),
      .norm = builder.add_tensor("linear_attn.norm.weight", {part.value_dim}, {.value = 1}),
      .out_proj = builder.add_linear({{"linear_attn.out_proj"}, part.value_size(), {hidden_size}, false, true})};
  for (const TensorId rate : {spec.dt_bias, spec.a_log}) builder.tensor(rate).keeps_fp32 = true;
  return spec;
}

BlockCost cost_of(const DeltaRuleSpec& spec, const CostContext& context) {
  BlockCost cost;
  context.add_linear(cost, spec.in_proj, context.saved_inputs);
  context.add_linear(cost, spec.out_proj, 0);
  return cost;
}

}  // namespace trainyard
