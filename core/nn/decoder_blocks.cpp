#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <tuple>

#include "nn/audio_blocks.h"
#include "nn/block.h"
#include "ops/cross_entropy.h"
#include "ops/linear.h"
#include "ops/lora.h"
#include "ops/norm.h"

// The forward pass of a transformer decoder: the embedding, the layers and the LM head.

namespace trainyard {
namespace {

/// Applies a spec's norms and linear layers with their current weights.
struct Modules {
  const DecoderSpec& net;
  const ModelSpec& spec;
  const Weights& weights;

  /// Each dropout site is keyed by the name of the tensor next to it.
  [[nodiscard]] Dropout dropout(double probability, TensorId site, const Batch& batch) const {
    if (probability == 0) return {};
    const std::uint64_t key = RandomKey(0).with(spec.tensors[site].name).bits();
    return {batch.dropout_keys, static_cast<std::uint32_t>(key), probability};
  }

  /// Adds `branch`, if it is defined, to the residual stream and normalizes the sum with RMSNorm or LayerNorm.
  [[nodiscard]] ResidualAndNorm add_norm(const Tensor& residual, const Tensor& branch, const NormSpec& module) const {
    const Weight& weight = weights[module.weight];
    if (net.decoder.norm == NormKind::kRms) return add_rms_norm(residual, branch, weight, net.decoder.norm_eps);
    const Tensor sum = branch.defined() ? residual + branch : residual;
    return {sum, Recomputable{layer_norm(sum, weight, weights[*module.bias], net.decoder.norm_eps)}};
  }

  [[nodiscard]] ResidualAndNorm norm(const Tensor& x, const NormSpec& module) const { return add_norm(x, {}, module); }

  [[nodiscard]] Tensor normalize(const Tensor& x, const NormSpec& module) const {
    return std::get<Recomputable>(norm(x, module)).value;
  }

  [[nodiscard]] Tensor project(const Recomputable& x, const LinearSpec& module, const Batch& batch) const {
    Linear layer{.weight = &weights[module.weights.front()],
                 .bias = module.biases.empty() ? nullptr : &weights[module.biases.front()],
                 .transposed = net.decoder.transposed};
    for (const AdapterSpec& adapter : module.adapters) {
      layer.adapters.push_back({&weights[adapter.a], &weights[adapter.b], adapter.first_output, spec.lora_scale(),
                                dropout(spec.lora->dropout, adapter.a, batch)});
    }
    return linear(x, layer);
  }
};

class Embedding final : public Block {
 public:
  explicit Embedding(Modules modules) : modules_(modules) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    const DecoderSpec& net = modules_.net;
    Tensor x = look_up(batch.ids, net.embed_tokens, net.tokens_adapter);
    if (batch.features.defined()) x = splice_audio(x, inputs.front(), *net.audio, modules_.weights, batch);
    if (net.embed_positions) x = x + look_up(batch.positions, *net.embed_positions, net.positions_adapter);
    return {apply_dropout(x, modules_.dropout(net.decoder.embedding_dropout, net.embed_tokens, batch))};
  }

 private:
  [[nodiscard]] Tensor look_up(const Tensor& ids, TensorId embedding, const std::optional<AdapterSpec>& adapter) const {
    Tensor rows = embed(ids, modules_.weights[embedding]);
    if (!adapter) return rows;
    const Tensor low_rank = lora_embedding(ids, modules_.weights[adapter->a], rows.scalar_type());
    return rows + lora_matmul(low_rank, modules_.weights[adapter->b], modules_.spec.lora_scale());
  }

  Modules modules_;
};

class DecoderLayer final : public Block {
 public:
  DecoderLayer(Modules modules, std::size_t index)
      : modules_(modules), index_(index), layer_(modules.net.layers[index]) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    // x += attention(attn_norm(x)); x += mlp(mlp_norm(x)), with the first addition fused into the second norm.
    auto [residual, normed] = modules_.norm(inputs.front(), layer_.attn_norm);
    std::tie(residual, normed) = modules_.add_norm(residual, attention(normed, batch), layer_.mlp_norm);
    return {mlp(normed, batch).add_(residual)};
  }

 private:
  [[nodiscard]] const Decoder& decoder() const { return modules_.net.decoder; }

  [[nodiscard]] Tensor attention(const Recomputable& x, const Batch& batch) const {
    return project_and_drop({attention_heads(x, batch)}, layer_.o_proj, batch);
  }

  [[nodiscard]] Tensor mlp(const Recomputable& x, const Batch& batch) const {
    return project_and_drop(up_and_activate(x, batch), layer_.down_proj, batch);
  }

  /// qkv_proj, QK norm, RoPE and causal attention. During generation it reads and extends the KV cache.
  [[nodiscard]] Tensor attention_heads(const Recomputable& x, const Batch& batch) const {
    // [tokens, num_heads + 2 * num_kv_heads, head_dim]
    Tensor qkv = modules_.project(x, layer_.qkv_proj, batch).view({x.value.size(0), -1, decoder().head_dim});
    if (layer_.q_norm) qkv = qk_norm(qkv);
    if (batch.cos_sin.cos.defined()) qkv = apply_rope(qkv, decoder().num_heads + decoder().num_kv_heads, batch.cos_sin);
    const std::int64_t window = decoder().sliding_window(index_);
    if (batch.kv_cache != nullptr)
      return cached_attention(qkv, batch.kv_cache->layer(index_), batch.cache_index, window);
    return packed_attention(qkv, decoder().num_kv_heads, batch.samples, window);
  }

  [[nodiscard]] Tensor qk_norm(const Tensor& qkv) const {
    const Tensors q_k_v =
        qkv.split_with_sizes({decoder().num_heads, decoder().num_kv_heads, decoder().num_kv_heads}, 1);
    const auto per_head = [&](const Tensor& x, const NormSpec& norm) {
      return modules_.normalize(x.contiguous().flatten(0, 1), norm).view_as(x);
    };
    return at::cat({per_head(q_k_v[0], *layer_.q_norm), per_head(q_k_v[1], *layer_.k_norm), q_k_v[2]}, 1);
  }

  /// With SwiGLU, `up_proj` is transformers' gate_proj and up_proj as one matmul.
  [[nodiscard]] Recomputable up_and_activate(const Recomputable& x, const Batch& batch) const {
    const Tensor up = modules_.project(x, layer_.up_proj, batch);
    if (decoder().activation == Activation::kSwiglu) return swiglu(up);
    return {at::gelu(up, decoder().activation == Activation::kGeluTanh ? "tanh" : "none")};
  }

  /// A branch's output projection, followed by residual dropout.
  [[nodiscard]] Tensor project_and_drop(const Recomputable& branch, const LinearSpec& out, const Batch& batch) const {
    return apply_dropout(modules_.project(branch, out, batch),
                         modules_.dropout(decoder().residual_dropout, out.weights.front(), batch));
  }

  Modules modules_;
  std::size_t index_;
  const LayerSpec& layer_;
};

class LmHead final : public Head {
 public:
  explicit LmHead(Modules modules) : modules_(modules) {}

  [[nodiscard]] Tensor score(const Tensors& inputs, const Batch& batch,
                             std::optional<double> gradient_scale) const override {
    const Tensor hidden = final_hidden_states(inputs, batch);
    const std::int64_t chunk_rows = backend_of(hidden).logits_rows(modules_.net.decoder.vocab_size);
    const CrossEntropy result = head_cross_entropy(hidden, head_weights(), batch.targets, gradient_scale, chunk_rows);
    if (gradient_scale) run_backward({hidden}, {result.hidden_gradient});

    const Tensor per_token = at::stack({result.losses.to(at::kDouble), result.correct.to(at::kDouble)}, 1);
    return at::zeros({std::ssize(batch.samples.lengths), 2}, per_token.options())
        .index_add_(0, batch.loss_samples, per_token);
  }

  [[nodiscard]] Tensor logits(const Tensors& inputs, const Batch& batch) const override {
    return head_logits(final_hidden_states(inputs, batch), head_weights());
  }

 private:
  [[nodiscard]] HeadWeights head_weights() const {
    const std::optional<AdapterSpec>& adapter = modules_.net.head_adapter;
    return {modules_.weights[modules_.net.head], adapter ? &modules_.weights[adapter->b] : nullptr};
  }

  /// Returns the normalized hidden states of the loss rows. If the head has a LoRA adapter, its low-rank activations
  /// are appended.
  [[nodiscard]] Tensor final_hidden_states(const Tensors& inputs, const Batch& batch) const {
    Tensor x = modules_.normalize(inputs.front().index_select(0, batch.loss_rows), modules_.net.final_norm);
    const std::optional<AdapterSpec>& adapter = modules_.net.head_adapter;
    if (!adapter) return x;
    Dropout dropout = modules_.dropout(modules_.spec.lora->dropout, adapter->a, batch);
    if (dropout.is_on()) dropout.token_keys = dropout.token_keys.index_select(0, batch.loss_rows);
    const Tensor dropped = apply_dropout(x, dropout);
    return at::cat({x, lora_matmul(dropped, modules_.weights[adapter->a], modules_.spec.lora_scale())}, 1);
  }

  Modules modules_;
};

}  // namespace

Model build_blocks(const DecoderSpec& net, const ModelSpec& spec, const Weights& weights) {
  const Modules modules{net, spec, weights};
  Model model{.head = std::make_unique<LmHead>(modules)};
  if (net.audio) model.body = build_encoder(*net.audio, weights);
  model.body.push_back(std::make_unique<Embedding>(modules));
  for (std::size_t layer = 0; layer < net.layers.size(); ++layer) {
    model.body.push_back(std::make_unique<DecoderLayer>(modules, layer));
  }
  return model;
}

}  // namespace trainyard
