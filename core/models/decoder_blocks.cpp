#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "models/audio_blocks.h"
#include "models/block.h"
#include "ops/cross_entropy.h"
#include "ops/linear.h"
#include "ops/low_rank.h"
#include "ops/norm.h"
#include "plan/memory.h"

namespace trainyard {
namespace {

/// Applies the parts of a spec with the weights as they are now.
struct Parts {
  const DecoderSpec& net;
  const ModelSpec& spec;
  const Weights& weights;

  /// Undefined where dropout is off. A site goes by the name of the tensor beside it.
  [[nodiscard]] Tensor mask(const Tensor& x, double probability, TensorId site, const Batch& batch) const {
    if (probability == 0 || !batch.dropout_keys.defined()) return {};
    const std::uint64_t key = RandomKey(0).with(spec.tensors[site].name).bits();
    return dropout_mask(batch.dropout_keys, key, x.size(1), probability, x.scalar_type());
  }

  [[nodiscard]] Tensor drop(const Tensor& x, double probability, TensorId site, const Batch& batch) const {
    const Tensor kept = mask(x, probability, site, batch);
    return kept.defined() ? x * kept : x;
  }

  [[nodiscard]] Tensor normalize(const Tensor& x, const NormSpec& norm) const {
    if (net.decoder.norm == NormKind::kRms) return rms_norm(x, weights[norm.weight], net.decoder.norm_eps);
    return layer_norm(x, weights[norm.weight], weights[*norm.bias], net.decoder.norm_eps);
  }

  [[nodiscard]] Tensor project(const Tensor& x, const LinearSpec& part, const Batch& batch) const {
    Linear map{.weight = &weights[part.weights.front()],
               .bias = part.biases.empty() ? nullptr : &weights[part.biases.front()],
               .transposed = net.decoder.transposed};
    for (const AdapterSpec& adapter : part.adapters) {
      map.adapters.push_back({&weights[adapter.a], &weights[adapter.b], adapter.first_output, spec.lora_scale(),
                              mask(x, spec.lora->dropout, adapter.a, batch)});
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
    return {parts_.drop(x, net.decoder.embedding_dropout, net.tokens, batch)};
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
    Tensor x = inputs.front();
    x = add_back(x, attend(parts_.normalize(x, layer_.attention_norm), batch), layer_.attention_out, batch);
    x = add_back(x, expand(parts_.normalize(x, layer_.mlp_norm), batch), layer_.mlp_out, batch);
    return {x};
  }

 private:
  [[nodiscard]] const Decoder& decoder() const { return parts_.net.decoder; }

  [[nodiscard]] Tensor attend(const Tensor& x, const Batch& batch) const {
    Tensor heads = parts_.project(x, layer_.attention_in, batch).view({x.size(0), -1, decoder().head_width});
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

  [[nodiscard]] Tensor expand(const Tensor& x, const Batch& batch) const {
    const Tensor wide = parts_.project(x, layer_.mlp_in, batch);
    if (decoder().activation == Activation::kSwiglu) return swiglu(wide);
    return at::gelu(wide, decoder().activation == Activation::kGeluTanh ? "tanh" : "none");
  }

  [[nodiscard]] Tensor add_back(const Tensor& stream, const Tensor& branch, const LinearSpec& out,
                                const Batch& batch) const {
    const Tensor update = parts_.project(branch, out, batch);
    return stream + parts_.drop(update, decoder().residual_dropout, out.weights.front(), batch);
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
    const std::int64_t chunk_rows =
        logits_chunk_rows(parts_.net.decoder.vocabulary, hidden.is_cuda() ? DeviceType::kCuda : DeviceType::kCpu);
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
    const Tensor mask = parts_.mask(inputs.front(), parts_.spec.lora->dropout, adapter->a, batch);
    const Tensor kept = mask.defined() ? x * mask.index_select(0, batch.loss_rows) : x;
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
