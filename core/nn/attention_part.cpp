#include <ATen/ops/cat.h>
#include "kernels/attention.h"
#include "model/parts/attention.h"
#include "nn/parts.h"

namespace trainyard {
namespace {

/// What attention reads.
struct Heads {
  Tensor qkv;   ///< [tokens, num_heads + 2 · num_kv_heads, head_dim]
  Tensor gate;  ///< [tokens, num_heads · head_dim], if the output has one.
};

/// Whether the projection's output is the queries, keys and values as they are.
bool is_plain(const AttentionPart& part) {
  return part.qk_norm == QkNorm::kNone && !part.has_output_gate && !part.normalizes_values && !part.values_from_keys;
}

/// Takes the gate out of the projection's output, and normalizes the rest. A shared layer has only queries. Whatever is
/// saved for the backward pass is made contiguous, so that the projection's output can be freed.
Heads split_and_normalize(const Tensor& projected, const AttentionSpec& spec, const DecoderModules& modules) {
  const AttentionPart& part = spec.part;
  std::vector<std::int64_t> sizes = {(part.has_output_gate ? 2 : 1) * part.num_heads};
  if (!part.shared_from) sizes.resize(part.values_from_keys ? 2 : 3, part.num_kv_heads);
  Tensors q_k_v = projected.split_with_sizes(sizes, 1);
  Tensor gate;
  if (part.has_output_gate) {
    const Tensors query_and_gate = q_k_v[0].unflatten(1, {part.num_heads, 2}).unbind(2);
    q_k_v[0] = query_and_gate[0];
    gate = query_and_gate[1].contiguous().flatten(1);
  }
  if (q_k_v.size() == 2) {
    const Tensor keys = q_k_v[1].contiguous();
    q_k_v = {q_k_v[0], keys, keys};
  }

  const auto normalize = [&](Tensor& x, const NormSpec& norm) {
    const Tensor rows = part.qk_norm == QkNorm::kPerHead ? x.contiguous().flatten(0, 1) : x.contiguous().flatten(1);
    x = modules.normalize(rows, norm).value.view_as(x);
  };
  if (spec.q_norm) normalize(q_k_v[0], *spec.q_norm);
  if (part.shared_from) return {q_k_v[0], gate};
  if (spec.k_norm) normalize(q_k_v[1], *spec.k_norm);
  if (part.normalizes_values) {
    const Tensor rows = q_k_v[2].contiguous().flatten(0, 1);
    q_k_v[2] = weightless_rms_norm(rows, modules.net.decoder.norm_eps).value.view_as(q_k_v[2]);
  }
  return {at::cat(q_k_v, 1), gate};
}

/// qkv_proj, the norms and RoPE. Layers that share keys and values do so after all of these.
Heads make_heads(const AttentionSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const AttentionPart& part = spec.part;
  const auto as_heads = [&](const Tensor& rows) { return rows.view({rows.size(0), -1, part.head_dim}); };
  Heads heads{as_heads(pass.modules.project(x, spec.qkv_proj, pass.batch))};
  if (!is_plain(part)) heads = split_and_normalize(heads.qkv, spec, pass.modules);
  const std::int64_t rope_heads = part.num_heads + (part.shared_from ? 0 : part.num_kv_heads);
  if (part.rope) heads.qkv = apply_rope(heads.qkv, rope_heads, pass.batch.ropes[*part.rope]);

  const CarriedKey key{CarriedKey::Kind::kKeysAndValues, part.shared_from.value_or(pass.index)};
  if (part.shared_from) {
    heads.qkv = at::cat({heads.qkv, as_heads(pass.carried.at(key))}, 1);
  } else if (pass.modules.net.carried.contains(key)) {
    pass.carried[key] = heads.qkv.slice(1, part.num_heads).contiguous().flatten(1);
  }
  return heads;
}

/// Causal attention, and its output gate. During generation it reads and extends the KV cache.
Recomputable attend(const AttentionSpec& spec, const Heads& heads, const LayerPass& pass) {
  const AttentionPart& part = spec.part;
  const Batch& batch = pass.batch;
  const AttentionOptions options{part.window, part.scale, part.softcap,
                                 spec.sinks ? tracked_copy(pass.modules.weights[*spec.sinks]) : Tensor()};
  const std::size_t cache = pass.cache().id;
  // A shared layer stores its keys and values too, since the layer that made them may be on another pipeline stage.
  const Tensor output =
      batch.kv_cache == nullptr
          ? batch.shared.to_rows(
                packed_attention(batch.shared.to_tokens(heads.qkv), part.num_kv_heads, batch.samples, options))
          : cached_attention(heads.qkv, batch.kv_cache->layer(cache), batch.kv_cache->index(cache), options);
  return part.has_output_gate ? glu(heads.gate, output, Gate::kSigmoid) : Recomputable{output};
}

}  // namespace

Tensor apply_part(const AttentionSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const Recomputable output = attend(spec, make_heads(spec, x, pass), pass);
  return pass.modules.project_and_drop(output, spec.o_proj, pass.batch);
}

}  // namespace trainyard
