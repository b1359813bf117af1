#include "model/parts/delta_rule.h"
#include <algorithm>
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {
namespace {

// As in core/kernels: the tokens of a chunk on a GPU, and the tokens between the states that the CPU saves.
constexpr std::int64_t kGpuChunk = 64;
constexpr std::int64_t kCpuSegment = 512;

/// The peak of a GPU's fp32 temporaries, per token of a chunk. With large heads it comes as the states' gradients pass
/// between the chunks. With small heads, the matrices over a chunk's pairs of tokens outweigh them.
std::int64_t chunk_bytes(const DeltaRulePart& part) {
  const std::int64_t keys = part.key_dim;
  const std::int64_t values = part.value_dim;
  const std::int64_t with_states = 3 * keys + 4 * values + 4 * kGpuChunk + keys * (keys + 2 * values) / kGpuChunk;
  const std::int64_t with_pairs = 4 * keys + values + 6 * kGpuChunk;
  return part.num_value_heads * std::max(with_states, with_pairs) * kFloatBytes;
}

}  // namespace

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
  const DeltaRulePart& part = spec.part;
  const std::int64_t projected = part.conv_channels() + part.value_size() + 2 * part.num_value_heads;
  const std::int64_t state = part.key_dim * part.value_size();
  // out_proj's backward pass replaces the input that it saved, if any, by that input's gradient.
  BlockCost out_proj;
  context.add_linear(out_proj, spec.out_proj, part.value_size());
  BlockCost cost{.multiply_adds = 3 * state,
                 .saved_bytes = projected * context.bytes,
                 .scratch_bytes = (projected + part.value_size() + context.hidden_size()) * context.bytes};
  if (context.backend.is_gpu) {
    cost.scratch_bytes += chunk_bytes(part);
    cost.attention_row_bytes = cost.scratch_bytes;
    // A sample's last chunk is padded. Three quarters of a chunk is near enough for both short samples and mixed ones.
    cost.attention_sample_bytes = kGpuChunk * 3 / 4 * chunk_bytes(part);
  } else {
    cost.saved_bytes += state * kFloatBytes / kCpuSegment;
  }
  context.add_linear(cost, spec.in_proj, context.saved_inputs);
  prepend_cost(out_proj, cost);
  return out_proj;
}

}  // namespace trainyard
