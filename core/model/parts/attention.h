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

/// An RMSNorm of the queries and of the keys, before RoPE.
enum class QkNorm : std::uint8_t { kNone, kPerHead, kAllHeads };

/// Causal attention with GQA.
struct AttentionPart {
  /// The modules of q, k and v, or one fused module. With `values_from_keys` or `shared_from`, those of the first two
  /// or the first are used.
  std::vector<std::string> qkv_proj = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
  std::string o_proj = "self_attn.o_proj";
  std::int64_t num_heads = 0;
  std::int64_t num_kv_heads = 0;
  std::int64_t head_dim = 0;
  bool qkv_bias = false;
  bool o_bias = false;
  std::optional<std::size_t> rope;  ///< An index into Decoder::ropes.
  std::int64_t window = 0;          ///< In tokens, including the query's own. 0 for full attention.
  std::optional<double> scale;      ///< Of the scores. The default is 1 / sqrt(head_dim).
  double softcap = 0;               ///< Of the scores. 0 for none.
  QkNorm qk_norm = QkNorm::kNone;
  bool normalizes_values = false;  ///< With an RMSNorm per head that has no weight.
  bool values_from_keys = false;   ///< The values start as the keys' projection.
  bool has_output_gate = false;  ///< Each head of q_proj has a query and then a gate, whose sigmoid scales the output.
  bool has_sinks = false;        ///< A learned score per head joins the softmax's denominator.
  std::optional<std::size_t> shared_from;  ///< The earlier layer whose keys and values this one uses.
};

struct AttentionSpec {
  AttentionPart part;
  LinearSpec qkv_proj;
  std::optional<NormSpec> q_norm;
  std::optional<NormSpec> k_norm;
  std::optional<TensorId> sinks;
  LinearSpec o_proj;
};

AttentionSpec declare(const AttentionPart& part, SpecBuilder& builder);
BlockCost cost_of(const AttentionSpec& spec, const CostContext& context);

}  // namespace trainyard
