#include <algorithm>

#include "model/costs/block_costs.h"

// Mirrors what the operators in nn/decoder_blocks.cpp save for the backward pass. The memory tests compare the two.

namespace trainyard {
namespace {

constexpr std::int64_t kFloatBytes = 4;

class DecoderCosts {
 public:
  DecoderCosts(const ModelSpec& model, Precision precision, const Backend& backend)
      : model_(model),
        decoder_(model.decoder()),
        bytes_(element_bytes(precision)),
        attention_(backend.attention_kernel(precision != Precision::kFp32, decoder_.head_dim)) {}

  [[nodiscard]] BlockCost embedding() const {
    return {.output_shape = {decoder_.hidden_size},
            .multiply_adds = decoder_.hidden_size,
            .scratch_bytes = decoder_.hidden_size * kFloatBytes};
  }

  [[nodiscard]] BlockCost layer(const LayerSpec& layer, std::size_t index) const {
    const Decoder& d = decoder_;
    // The outputs of RMSNorm and SwiGLU are recomputed in the backward pass, not saved.
    const bool recomputes_norm = d.norm == NormKind::kRms;
    const bool is_gated = d.activation == Activation::kSwiglu;
    const std::int64_t up_size = (is_gated ? 2 : 1) * d.intermediate_size;
    const std::int64_t recomputed = is_gated ? d.intermediate_size : 0;
    // Saved: the residual stream between attention and the MLP, and the activation function's input.
    BlockCost cost{.output_shape = {d.hidden_size},
                   .saved_bytes = (d.hidden_size + up_size) * bytes_ + attention_bytes(),
                   .scratch_bytes = (up_size + recomputed + 2 * d.hidden_size) * bytes_,
                   .query_size = d.num_heads * d.head_dim,
                   .attention_window = d.sliding_window(index)};
    // Attention's backward pass runs after the MLP has freed its saved activations.
    add_attention_scratch(cost, up_size * bytes_);
    // QK norm saves each projected query and key, and its inverse RMS.
    if (layer.q_norm) cost.saved_bytes += (d.num_heads + d.num_kv_heads) * (d.head_dim * bytes_ + kFloatBytes);
    add_linear(cost, layer.qkv_proj, recomputes_norm ? 0 : d.hidden_size);
    add_linear(cost, layer.o_proj, 0);
    add_linear(cost, layer.up_proj, recomputes_norm ? 0 : d.hidden_size);
    add_linear(cost, layer.down_proj, d.intermediate_size - recomputed);
    return cost;
  }

  [[nodiscard]] BlockCost head() const {
    const std::int64_t elements = decoder_.vocab_size * decoder_.hidden_size;
    // A LoRA adapter saves its input, and the hidden states are concatenated with its low-rank activations.
    const bool is_adapted = std::get<DecoderSpec>(model_.net).head_adapter.has_value();
    const std::int64_t adapter = is_adapted ? 2 * (decoder_.hidden_size + model_.lora->rank) : 0;
    return {.output_shape = {decoder_.vocab_size},
            .multiply_adds = elements,
            .saved_bytes = (2 * decoder_.hidden_size + adapter) * bytes_,
            .scratch_bytes = decoder_.hidden_size * bytes_};
  }

 private:
  /// Queries, keys, values and the output.
  [[nodiscard]] std::int64_t attention_bytes() const {
    return 2 * (decoder_.num_heads + decoder_.num_kv_heads) * decoder_.head_dim * bytes_;
  }

  void add_attention_scratch(BlockCost& cost, std::int64_t freed_bytes) const {
    // Both kernels accumulate gradients in fp32, in tiles that are padded per sample.
    const std::int64_t accumulators = cost.query_size * kFloatBytes;
    // The gradients of the output and the queries, and of one key and one value per query head.
    const std::int64_t gradients = (4 * cost.query_size + decoder_.hidden_size) * bytes_;
    if (attention_ == AttentionKernel::kFlash) {
      cost.attention_row_bytes = gradients + accumulators - freed_bytes;
      cost.attention_sample_bytes = 128 * accumulators;
    } else if (attention_ == AttentionKernel::kMemoryEfficient) {
      const std::int64_t repeated_inputs = 3 * cost.query_size * bytes_;
      const bool accumulates_kv_separately = bytes_ < kFloatBytes && decoder_.head_dim > 64;
      cost.attention_row_bytes =
          gradients + repeated_inputs + (accumulates_kv_separately ? 3 : 1) * accumulators - freed_bytes;
    }
  }

  void add_linear(BlockCost& cost, const LinearSpec& linear, std::int64_t saved_inputs) const {
    std::int64_t elements = 0;
    for (const TensorId weight : linear.weights) elements += model_.tensors[weight].elements();
    cost.multiply_adds += elements;
    const std::int64_t dequantized = model_.tensors[linear.weights.front()].quantized ? bytes_ : 0;
    cost.weight_copy_bytes = std::max(cost.weight_copy_bytes, elements * dequantized);
    if (model_.tensors[linear.weights.front()].trained || !linear.adapters.empty()) {
      cost.saved_bytes += saved_inputs * bytes_;
    }
    if (model_.lora) cost.saved_bytes += std::ssize(linear.adapters) * model_.lora->rank * bytes_;
  }

  const ModelSpec& model_;
  const Decoder& decoder_;
  std::int64_t bytes_;
  AttentionKernel attention_;
};

}  // namespace

std::vector<BlockCost> decoder_costs(const ModelSpec& model, Precision precision, const Backend& backend) {
  const DecoderCosts cost_of(model, precision, backend);
  std::vector<BlockCost> costs = {cost_of.embedding()};
  const std::vector<LayerSpec>& layers = std::get<DecoderSpec>(model.net).layers;
  for (std::size_t index = 0; index < layers.size(); ++index) costs.push_back(cost_of.layer(layers[index], index));
  costs.push_back(cost_of.head());
  if (model.audio() != nullptr) add_audio_costs(costs, model, precision);
  return costs;
}

}  // namespace trainyard
