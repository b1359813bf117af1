#include <algorithm>

#include "model/costs/block_costs.h"

// Mirrors what the operators behind nn/decoder_blocks.cpp keep. The memory tests hold the two together.

namespace trainyard {
namespace {

constexpr std::int64_t kFloatBytes = 4;

class DecoderCosts {
 public:
  DecoderCosts(const ModelSpec& model, Precision precision, const Backend& backend)
      : model_(model),
        decoder_(model.decoder()),
        bytes_(element_bytes(precision)),
        attention_(backend.attention_kernel(precision != Precision::kFp32, decoder_.head_width)),
        widened_(backend.has_mixed_matmul || precision == Precision::kFp32 ? 0 : kFloatBytes),
        widened_weight_(precision == Precision::kBf16 && backend.has_bf16_matmul ? 0 : widened_) {}

  [[nodiscard]] BlockCost embedding() const {
    return {.output_shape = {decoder_.width},
            .multiply_adds = decoder_.width,
            .scratch_bytes = decoder_.width * kFloatBytes};
  }

  [[nodiscard]] BlockCost layer(const LayerSpec& layer, std::size_t index) const {
    const Decoder& d = decoder_;
    // What RMSNorm and SwiGLU give to the next product is made again for its backward pass.
    const bool remakes_normal = d.norm == NormKind::kRms;
    const bool is_gated = d.activation == Activation::kSwiglu;
    const std::int64_t expanded = (is_gated ? 2 : 1) * d.mlp_width;
    const std::int64_t remade = is_gated ? d.mlp_width : 0;
    // The residual stream between the two halves, and the activation's input.
    BlockCost cost{.output_shape = {d.width},
                   .kept_bytes = (d.width + expanded) * bytes_ + attention_bytes(),
                   .scratch_bytes = (expanded + remade + 2 * d.width) * bytes_ + (expanded + d.width) * widened_,
                   .query_width = d.heads * d.head_width,
                   .attention_window = d.window(index)};
    // Attention's backward pass runs once the MLP has let go of what it kept.
    add_attention_scratch(cost, expanded * bytes_);
    // The norms keep each query and key as it was projected, and its inverse length.
    if (layer.query_norm) cost.kept_bytes += (d.heads + d.kv_heads) * (d.head_width * bytes_ + kFloatBytes);
    add_linear(cost, layer.attention_in, remakes_normal ? 0 : d.width);
    add_linear(cost, layer.attention_out, 0);
    add_linear(cost, layer.mlp_in, remakes_normal ? 0 : d.width);
    add_linear(cost, layer.mlp_out, d.mlp_width - remade);
    return cost;
  }

  [[nodiscard]] BlockCost head() const {
    const std::int64_t elements = decoder_.vocabulary * decoder_.width;
    // An adapter keeps its input, and the rows are copied to stand beside its low-rank values.
    const bool is_adapted = std::get<DecoderSpec>(model_.net).head_adapter.has_value();
    const std::int64_t adapter = is_adapted ? 2 * (decoder_.width + model_.lora->rank) : 0;
    return {.output_shape = {decoder_.vocabulary},
            .multiply_adds = elements,
            .kept_bytes = (2 * decoder_.width + adapter) * bytes_,
            .scratch_bytes = decoder_.width * (bytes_ + widened_),
            .widened_bytes = elements * widened_};
  }

 private:
  /// Queries, keys, values and the output.
  [[nodiscard]] std::int64_t attention_bytes() const {
    return 2 * (decoder_.heads + decoder_.kv_heads) * decoder_.head_width * bytes_;
  }

  void add_attention_scratch(BlockCost& cost, std::int64_t freed_bytes) const {
    // Both kernels sum gradients in fp32, in tiles that they fill up for each sample.
    const std::int64_t sums = cost.query_width * kFloatBytes;
    // The output's gradient, and those of the queries and of a key and a value for each.
    const std::int64_t gradients = (4 * cost.query_width + decoder_.width) * bytes_;
    if (attention_ == AttentionKernel::kFlash) {
      cost.attention_row_bytes = gradients + sums - freed_bytes;
      cost.attention_sample_bytes = 128 * sums;
    } else if (attention_ == AttentionKernel::kMemoryEfficient) {
      const std::int64_t repeated_inputs = 3 * cost.query_width * bytes_;
      const bool sums_keys_apart = bytes_ < kFloatBytes && decoder_.head_width > 64;
      cost.attention_row_bytes = gradients + repeated_inputs + (sums_keys_apart ? 3 : 1) * sums - freed_bytes;
    }
  }

  void add_linear(BlockCost& cost, const LinearSpec& linear, std::int64_t kept_inputs) const {
    std::int64_t elements = 0;
    for (const TensorId weight : linear.weights) elements += model_.tensors[weight].elements();
    cost.multiply_adds += elements;
    const std::int64_t unpacked = model_.tensors[linear.weights.front()].quantized ? bytes_ : 0;
    cost.widened_bytes = std::max(cost.widened_bytes, elements * (unpacked + widened_weight_));
    if (model_.tensors[linear.weights.front()].trained || !linear.adapters.empty()) {
      cost.kept_bytes += kept_inputs * bytes_;
    }
    if (model_.lora) cost.kept_bytes += std::ssize(linear.adapters) * model_.lora->rank * bytes_;
  }

  const ModelSpec& model_;
  const Decoder& decoder_;
  std::int64_t bytes_;
  AttentionKernel attention_;
  std::int64_t widened_;         ///< The bytes of an operand's element when it is copied for a product in fp32, or 0.
  std::int64_t widened_weight_;  ///< The same for a linear map, which some CPUs multiply in bf16.
};

}  // namespace

std::vector<BlockCost> decoder_costs(const ModelSpec& model, Precision precision, const Backend& backend) {
  const DecoderCosts of(model, precision, backend);
  std::vector<BlockCost> costs = {of.embedding()};
  const std::vector<LayerSpec>& layers = std::get<DecoderSpec>(model.net).layers;
  for (std::size_t index = 0; index < layers.size(); ++index) costs.push_back(of.layer(layers[index], index));
  costs.push_back(of.head());
  if (model.audio() != nullptr) add_audio_costs(costs, model, precision, backend);
  return costs;
}

}  // namespace trainyard
