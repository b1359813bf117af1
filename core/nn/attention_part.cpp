#include <ATen/ops/cat.h>
#include "kernels/attention.h"
#include "model/parts/attention.h"
#include "nn/parts.h"

namespace trainyard {
namespace {

Tensor qk_norm(const Tensor& qkv, const AttentionSpec& spec, const DecoderModules& modules) {
  const Tensors q_k_v = qkv.split_with_sizes({spec.part.num_heads, spec.part.num_kv_heads, spec.part.num_kv_heads}, 1);
  const auto per_head = [&](const Tensor& x, const NormSpec& norm) {
    return modules.normalize(x.contiguous().flatten(0, 1), norm).value.view_as(x);
  };
  return at::cat({per_head(q_k_v[0], *spec.q_norm), per_head(q_k_v[1], *spec.k_norm), q_k_v[2]}, 1);
}

/// qkv_proj, QK norm, RoPE and causal attention. During generation it reads and extends the KV cache.
Tensor attention_heads(const AttentionSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const AttentionPart& part = spec.part;
  const Batch& batch = pass.batch;
  // [tokens, num_heads + 2 * num_kv_heads, head_dim]
  Tensor qkv = pass.modules.project(x, spec.qkv_proj, batch).view({x.value.size(0), -1, part.head_dim});
  if (spec.q_norm) qkv = qk_norm(qkv, spec, pass.modules);
  if (part.rope) qkv = apply_rope(qkv, part.num_heads + part.num_kv_heads, batch.ropes[*part.rope]);
  if (batch.kv_cache == nullptr) return packed_attention(qkv, part.num_kv_heads, batch.samples, part.window);
  return cached_attention(qkv, batch.kv_cache->layer(pass.cache().id), *batch.cache_index, part.window);
}

}  // namespace

Tensor apply_part(const AttentionSpec& spec, const Recomputable& x, const LayerPass& pass) {
  return pass.modules.project_and_drop({attention_heads(spec, x, pass)}, spec.o_proj, pass.batch);
}

}  // namespace trainyard
