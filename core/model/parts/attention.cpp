#include "model/parts/attention.h"
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {
namespace {

void add_kernel_scratch(BlockCost& cost, const AttentionPart& part, const CostContext& context) {
  const std::int64_t bytes = context.bytes;
  // The kernels accumulate gradients in fp32, on a GPU in tiles that are padded per sample.
  const std::int64_t accumulators = cost.query_size * kFloatBytes;
  // The gradients of the output and the queries, and of one key and one value per query head.
  const std::int64_t gradients = (4 * cost.query_size + context.hidden_size()) * bytes;
  const AttentionKernel kernel = context.backend.attention_kernel(bytes < kFloatBytes, part.head_dim);
  const std::int64_t kv_size = 2 * part.num_kv_heads * part.head_dim;
  // The gradients of the output, of qkv and of the residual stream.
  const std::int64_t outer_gradients = (2 * cost.query_size + kv_size + context.hidden_size()) * bytes;
  if (kernel == AttentionKernel::kTiled) {
    cost.attention_row_bytes = outer_gradients + 2 * accumulators;
    return;
  }
  if (part.softcap > 0 || (part.has_sinks && kernel == AttentionKernel::kPerSample)) {
    // A band of head_dim queries against at most every row: the scores, the probabilities and the gradients of both.
    const std::int64_t band = 2 * cost.query_size * (kFloatBytes + bytes);
    cost.attention_row_bytes = outer_gradients + kv_size * kFloatBytes + band;
  } else if (kernel == AttentionKernel::kFlash) {
    cost.attention_row_bytes = gradients + accumulators;
    cost.attention_sample_bytes = 128 * accumulators;
    cost.attention_head_dim = part.head_dim;
  } else if (kernel == AttentionKernel::kMemoryEfficient) {
    const std::int64_t repeated_inputs = 3 * cost.query_size * bytes;
    const bool accumulates_kv_separately = bytes < kFloatBytes && part.head_dim > 64;
    cost.attention_row_bytes = gradients + repeated_inputs + (accumulates_kv_separately ? 3 : 1) * accumulators;
  }
  // The kernel gets a scaled copy of the output's gradient.
  if (cost.attention_row_bytes > 0 && part.has_sinks) cost.attention_row_bytes += cost.query_size * bytes;
}

/// A norm saves its input and its inverse RMS.
std::int64_t norm_bytes(const AttentionSpec& spec, const CostContext& context) {
  const AttentionPart& part = spec.part;
  const auto of_heads = [&](std::int64_t heads, bool per_head) {
    return heads * part.head_dim * context.bytes + (per_head ? heads : 1) * kFloatBytes;
  };
  const bool per_head = part.qk_norm == QkNorm::kPerHead;
  const bool saves_values = part.normalizes_values && !part.shared_from && !(part.values_from_keys && spec.k_norm);
  return (spec.q_norm ? of_heads(part.num_heads, per_head) : 0) +
         (spec.k_norm ? of_heads(part.num_kv_heads, per_head) : 0) +
         (saves_values ? of_heads(part.num_kv_heads, true) : 0);
}

}  // namespace

AttentionSpec declare(const AttentionPart& part, SpecBuilder& builder) {
  const std::int64_t hidden_size = builder.decoder().hidden_size;
  const std::int64_t q_size = part.num_heads * part.head_dim;
  const std::int64_t kv_size = part.num_kv_heads * part.head_dim;
  LinearShape qkv{
      part.qkv_proj, hidden_size, {(part.has_output_gate ? 2 : 1) * q_size, kv_size, kv_size}, part.qkv_bias};
  if (part.values_from_keys) qkv.modules.resize(2);
  if (part.shared_from) {
    qkv.modules.resize(1);
    qkv.outputs.resize(1);
    builder.read_carried({CarriedKey::Kind::kKeysAndValues, *part.shared_from}, 2 * kv_size, *part.shared_from + 1);
  }
  builder.layer().cache = {part.shared_from.value_or(builder.layer_index()), part.num_kv_heads, part.head_dim};

  AttentionSpec spec{.part = part, .qkv_proj = builder.add_linear(std::move(qkv))};
  if (part.qk_norm != QkNorm::kNone) {
    const bool per_head = part.qk_norm == QkNorm::kPerHead;
    spec.q_norm = builder.add_norm("self_attn.q_norm", per_head ? part.head_dim : q_size);
    if (!part.shared_from) spec.k_norm = builder.add_norm("self_attn.k_norm", per_head ? part.head_dim : kv_size);
  }
  if (part.has_sinks) spec.sinks = builder.add_tensor("self_attn.sinks", {part.num_heads}, {});
  spec.o_proj = builder.add_linear({{part.o_proj}, q_size, {hidden_size}, part.o_bias, true});
  return spec;
}

BlockCost cost_of(const AttentionSpec& spec, const CostContext& context) {
  const AttentionPart& part = spec.part;
  const std::int64_t heads = part.num_heads + part.num_kv_heads;
  // Saved: the queries, keys, values and the output.
  BlockCost cost{.saved_bytes = 2 * heads * part.head_dim * context.bytes,
                 .query_size = part.num_heads * part.head_dim,
                 .attention_window = part.window};
  add_kernel_scratch(cost, part, context);
  cost.saved_bytes += norm_bytes(spec, context);
  // The gate is saved, and the gated output is recomputed.
  if (part.has_output_gate) cost.saved_bytes += cost.query_size * context.bytes;
  context.add_linear(cost, spec.qkv_proj, context.saved_inputs);
  context.add_linear(cost, spec.o_proj, 0);
  return cost;
}

}  // namespace trainyard
