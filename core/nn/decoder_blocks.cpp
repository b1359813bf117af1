#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "nn/audio_blocks.h"
#include "nn/block.h"
#include "ops/cross_entropy.h"
#include "ops/linear.h"
#include "ops/lora.h"
#include "ops/norm.h"

namespace trainyard {
namespace {

/// Applies the parts of a spec with the weights as they are now.
struct Parts {
  const DecoderSpec& net;
  const ModelSpec& spec;
  const Weights& weights;

  /// A site goes by the name of the tensor beside it.
  [[nodiscard]] Dropout dropout(double probability, TensorId site, const Batch& batch) const {
    if (probability == 0) return {};
    const std::uint64_t key = RandomKey(0).with(spec.tensors[site].name).bits();
    return {batch.dropout_keys, static_cast<std::uint32_t>(key), probability};
  }

  /// `update` may be undefined.
  [[nodiscard]] Fork fork(const Tensor& stream, const Tensor& update, const NormSpec& norm) const {
    const Weight& gain = weights[norm.weight];
    if (net.decoder.norm == NormKind::kRms) return rms_norm(stream, update, gain, net.decoder.norm_eps);
    const Tensor sum = update.defined() ? stream + update : stream;
    return {sum, {layer_norm(sum, gain, weights[*norm.bias], net.decoder.norm_eps)}};
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const NormSpec& norm) const { return fork(x, {}, norm).normal.value; }

  [[nodiscard]] Tensor project(const Remakable& x, const LinearSpec& part, const Batch& batch) const {
    Linear map{.weight = &weights[part.weights.front()],
               .bias = part.biases.empty() ? nullptr : &weights[part.biases.front()],
               .transposed = net.decoder.transposed};
    for (const AdapterSpec& adapter : part.adapters) {
      map.adapters.push_back({&weights[adapter.a], &weights[adapter.b], adapter.first_output, spec.lora_scale(),
                              dropout(spec.lora->dropout, adapter.a, batch)});
    }
    return linear(x, map);
  }
};

class Embedding final : public Block {
 public:
  explicit Embedding(Parts parts) : parts_(parts) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    const DecoderSpec& net = parts_.net;
    Tensor x = look_up(batch.ids, net.tokens, net.tokens_adapter);
    if (batch.features.defined()) x = splice_audio(x, inputs.front(), *net.audio, parts_.weights, batch);
    if (net.positions) x = x + look_up(batch.positions, *net.positions, net.positions_adapter);
    return {drop(x, parts_.dropout(net.decoder.embedding_dropout, net.tokens, batch))};
  }

 private:
  [[nodiscard]] Tensor look_up(const Tensor& ids, TensorId table, const std::optional<AdapterSpec>& adapter) const {
    Tensor rows = embed(ids, parts_.weights[table]);
    if (!adapter) return rows;
    const Tensor low_rank = look_up_factor(ids, parts_.weights[adapter->a], rows.scalar_type());
    return rows + apply_factor(low_rank, parts_.weights[adapter->b], parts_.spec.lora_scale());
  }

  Parts parts_;
};

class Layer final : public Block {
 public:
  Layer(Parts parts, std::size_t index) : parts_(parts), index_(index), layer_(parts.net.layers[index]) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    Fork x = parts_.fork(inputs.front(), {}, layer_.attention_norm);
    x = parts_.fork(x.stream, narrow({attend(x.normal, batch)}, layer_.attention_out, batch), layer_.mlp_norm);
    return {narrow(expand(x.normal, batch), layer_.mlp_out, batch).add_(x.stream)};
  }

 private:
  [[nodiscard]] const Decoder& decoder() const { return parts_.net.decoder; }

  [[nodiscard]] Tensor attend(const Remakable& x, const Batch& batch) const {
    Tensor heads = parts_.project(x, layer_.attention_in, batch).view({x.value.size(0), -1, decoder().head_width});
    if (layer_.query_norm) heads = normalize_queries_and_keys(heads);
    if (batch.rotation.cos.defined()) heads = rotate(heads, decoder().heads + decoder().kv_heads, batch.rotation);
    const std::int64_t window = decoder().window(index_);
    if (batch.caches.empty()) return packed_attention(heads, decoder().kv_heads, batch.samples, window);
    Tensors samples = heads.split_with_sizes(batch.samples.lengths);
    for (std::size_t i = 0; i < samples.size(); ++i) {
      samples[i] = cached_attention(samples[i], decoder().kv_heads, batch.caches[i][index_], window);
    }
    return at::cat(samples);
  }

  [[nodiscard]] Tensor normalize_queries_and_keys(const Tensor& heads) const {
    const Tensors kinds = heads.split_with_sizes({decoder().heads, decoder().kv_heads, decoder().kv_heads}, 1);
    const auto each_head = [&](const Tensor& x, const NormSpec& norm) {
      return parts_.normalize(x.contiguous().flatten(0, 1), norm).view_as(x);
    };
    return at::cat({each_head(kinds[0], *layer_.query_norm), each_head(kinds[1], *layer_.key_norm), kinds[2]}, 1);
  }

  [[nodiscard]] Remakable expand(const Remakable& x, const Batch& batch) const {
    const Tensor wide = parts_.project(x, layer_.mlp_in, batch);
    if (decoder().activation == Activation::kSwiglu) return swiglu(wide);
    return {at::gelu(wide, decoder().activation == Activation::kGeluTanh ? "tanh" : "none")};
  }

  /// What a branch adds to the stream.
  [[nodiscard]] Tensor narrow(const Remakable& branch, const LinearSpec& out, const Batch& batch) const {
    return drop(parts_.project(branch, out, batch),
                parts_.dropout(decoder().residual_dropout, out.weights.front(), batch));
  }

  Parts parts_;
  std::size_t index_;
  const LayerSpec& layer_;
};

class LanguageHead final : public Head {
 public:
  explicit LanguageHead(Parts parts) : parts_(parts) {}

  [[nodiscard]] Tensor score(const Tensors& inputs, const Batch& batch,
                             std::optional<double> gradient_scale) const override {
    const Tensor hidden = supervised_rows(inputs, batch);
    const std::int64_t chunk_rows = backend_of(hidden).logits_rows(parts_.net.decoder.vocabulary);
    const CrossEntropy result = head_cross_entropy(hidden, matrix(), batch.targets, gradient_scale, chunk_rows);
    if (gradient_scale) run_backward({hidden}, {result.hidden_gradient});

    const Tensor by_token = at::stack({result.losses.to(at::kDouble), result.hits.to(at::kDouble)}, 1);
    return at::zeros({std::ssize(batch.samples.lengths), 2}, by_token.options())
        .index_add_(0, batch.loss_samples, by_token);
  }

  [[nodiscard]] Tensor logits(const Tensors& inputs, const Batch& batch) const override {
    return head_logits(supervised_rows(inputs, batch), matrix());
  }

 private:
  [[nodiscard]] HeadMatrix matrix() const {
    const std::optional<AdapterSpec>& adapter = parts_.net.head_adapter;
    return {parts_.weights[parts_.net.head], adapter ? &parts_.weights[adapter->b] : nullptr};
  }

  /// Normalised, and followed by the adapter's low-rank values if the head has one.
  [[nodiscard]] Tensor supervised_rows(const Tensors& inputs, const Batch& batch) const {
    Tensor x = parts_.normalize(inputs.front().index_select(0, batch.loss_rows), parts_.net.final_norm);
    const std::optional<AdapterSpec>& adapter = parts_.net.head_adapter;
    if (!adapter) return x;
    Dropout dropout = parts_.dropout(parts_.spec.lora->dropout, adapter->a, batch);
    if (dropout.is_on()) dropout.token_keys = dropout.token_keys.index_select(0, batch.loss_rows);
    const Tensor kept = drop(x, dropout);
    return at::cat({x, apply_factor(kept, parts_.weights[adapter->a], parts_.spec.lora_scale())}, 1);
  }

  Parts parts_;
};

}  // namespace

Model build_blocks(const DecoderSpec& net, const ModelSpec& spec, const Weights& weights) {
  const Parts parts{net, spec, weights};
  Model model{.head = std::make_unique<LanguageHead>(parts)};
  if (net.audio) model.body = build_encoder(*net.audio, weights);
  model.body.push_back(std::make_unique<Embedding>(parts));
  for (std::size_t layer = 0; layer < net.layers.size(); ++layer) {
    model.body.push_back(std::make_unique<Layer>(parts, layer));
  }
  return model;
}

}  // namespace trainyard
