#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "nn/audio_blocks.h"
#include "nn/block.h"
#include "nn/parts.h"
#include "ops/cross_entropy.h"
#include "ops/linear.h"
#include "ops/lora.h"

// The forward pass of a transformer decoder: the embedding and the LM head, around layer_block.cpp's layers.

namespace trainyard {
namespace {

class Embedding final : public Block {
 public:
  explicit Embedding(DecoderModules modules) : modules_(modules) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    const DecoderSpec& net = modules_.net;
    Tensor x = look_up(batch.ids, net.embed_tokens, net.tokens_adapter);
    if (const Decoder& decoder = net.decoder; decoder.embedding_scale != 1) {
      x.mul_(decoder.rounds_embedding_scale ? rounded_to(x.scalar_type(), decoder.embedding_scale)
                                            : decoder.embedding_scale);
    }
    if (batch.features.defined()) x = splice_audio(x, inputs.front(), *net.audio, modules_.weights, batch);
    if (net.embed_positions) x = x + look_up(batch.positions, *net.embed_positions, net.positions_adapter);
    x = apply_dropout(x, modules_.dropout(net.decoder.embedding_dropout, net.embed_tokens, batch));
    return inputs_of_layer(net, 0, x, net.layer_inputs ? make_layer_inputs(x, modules_, batch) : CarriedValues());
  }

 private:
  [[nodiscard]] Tensor look_up(const Tensor& ids, TensorId embedding, const std::optional<AdapterSpec>& adapter) const {
    Tensor rows = embed(ids, modules_.weights[embedding]);
    if (!adapter) return rows;
    const Tensor low_rank = lora_embedding(ids, modules_.weights[adapter->a], rows.scalar_type());
    return rows + lora_matmul(low_rank, modules_.weights[adapter->b], modules_.spec.lora_scale());
  }

  DecoderModules modules_;
};

class LmHead final : public LanguageHead {
 public:
  explicit LmHead(DecoderModules modules) : modules_(modules) {}

  [[nodiscard]] CrossEntropy cross_entropy(const Tensors& inputs, const Batch& batch,
                                           std::optional<double> gradient_scale) const override {
    const Tensor hidden = hidden_states(inputs, batch);
    const std::int64_t chunk_rows = backend_of(hidden).logits_rows(modules_.net.decoder.vocab_size);
    CrossEntropy result = head_cross_entropy(hidden, weights(), batch.targets, gradient_scale, chunk_rows);
    if (gradient_scale) run_backward({hidden}, {result.hidden_gradient});
    return result;
  }

  [[nodiscard]] Tensor logits(const Tensors& inputs, const Batch& batch) const override {
    return head_logits(hidden_states(inputs, batch), weights());
  }

  [[nodiscard]] HeadWeights weights() const override {
    const std::optional<AdapterSpec>& adapter = modules_.net.head_adapter;
    const Decoder& decoder = modules_.net.decoder;
    return {modules_.weights[modules_.net.head], adapter ? &modules_.weights[adapter->b] : nullptr, decoder.logit_scale,
            decoder.logit_softcap};
  }

  [[nodiscard]] Tensor hidden_states(const Tensors& inputs, const Batch& batch) const override {
    Tensor x = modules_.normalize(inputs.front().index_select(0, batch.loss_rows), modules_.net.final_norm).value;
    const std::optional<AdapterSpec>& adapter = modules_.net.head_adapter;
    if (!adapter) return x;
    Dropout dropout = modules_.dropout(modules_.spec.lora->dropout, adapter->a, batch);
    if (dropout.is_on()) dropout.token_keys = dropout.token_keys.index_select(0, batch.loss_rows);
    const Tensor dropped = apply_dropout(x, dropout);
    return at::cat({x, lora_matmul(dropped, modules_.weights[adapter->a], modules_.spec.lora_scale())}, 1);
  }

 private:
  DecoderModules modules_;
};

}  // namespace

Model build_blocks(const DecoderSpec& net, const ModelSpec& spec, const Weights& weights) {
  const DecoderModules modules{net, spec, weights};
  Model model{.head = std::make_unique<LmHead>(modules)};
  if (net.audio) model.body = build_encoder(*net.audio, weights);
  model.body.push_back(std::make_unique<Embedding>(modules));
  for (std::size_t layer = 0; layer < net.layers.size(); ++layer) {
    model.body.push_back(make_layer_block(modules, layer));
  }
  return model;
}

}  // namespace trainyard
