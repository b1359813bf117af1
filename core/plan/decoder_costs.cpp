#include <algorithm>

#include "base/processor.h"
#include "plan/block_costs.h"

// Mirrors what the operators behind models/decoder_blocks.cpp keep. The memory tests hold the two together.

namespace trainyard {
namespace {

constexpr std::int64_t kFloatBytes = 4;

class DecoderCosts {
 public:
  DecoderCosts(const ModelSpec& model, Precision precision, DeviceType device)
      : model_(model),
        decoder_(model.decoder()),
        bytes_(element_bytes(precision)),
        on_card_(device == DeviceType::kCuda),
        widened_(on_card_ || precision == Precision::kFp32 ? 0 : kFloatBytes),
        widened_weight_(precision == Precision::kBf16 && processor_multiplies_bf16() ? 0 : widened_) {}

  [[nodiscard]] BlockCost embedding() const {
    return {.output_shape = {decoder_.width},
            .multiply_adds = decoder_.width,
            .scratch_bytes = decoder_.width * kFloatBytes};
  }

  [[nodiscard]] BlockCost layer(const LayerSpec& layer) const {
    const Decoder& d = decoder_;
    // What RMSNorm and SwiGLU give to the next product is made again for its backward pass.
    const bool remakes_normal = d.norm == NormKind::kRms;
    const bool is_gated = d.activation == Activation::kSwiglu;
    const std::int64_t expanded = (is_gated ? 2 : 1) * d.mlp_width;
    const std::int64_t remade = is_gated ? d.mlp_width : 0;
    // The residual stream between the two halves, and the activation's input.
    BlockCost cost{.output_shape = {d.width},
                   .kept_bytes = (d.width + expanded) * bytes_ + attention_bytes(),
                   .scratch_bytes = (expanded + remade + 2 * d.width) * bytes_ + (expanded + d.width) * widened_};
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
  /// Queries, keys and values as the kernel takes them, and the output. A card's fp32 kernel wants a key for each
  /// query.
  [[nodiscard]] std::int64_t attention_bytes() const {
    const Decoder& d = decoder_;
    return 2 * (d.heads + (on_card_ && bytes_ == kFloatBytes ? d.heads : d.kv_heads)) * d.head_width * bytes_;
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
  bool on_card_;
  std::int64_t widened_;         ///< The bytes of an operand's element when it is copied for a product in fp32, or 0.
  std::int64_t widened_weight_;  ///< The same for a linear map, which some processors multiply in bf16.
};

}  // namespace

std::vector<BlockCost> decoder_costs(const ModelSpec& model, Precision precision, DeviceType device) {
  const DecoderCosts of(model, precision, device);
  std::vector<BlockCost> costs = {of.embedding()};
  for (const LayerSpec& layer : std::get<DecoderSpec>(model.net).layers) costs.push_back(of.layer(layer));
  costs.push_back(of.head());
  if (model.audio() != nullptr) add_audio_costs(costs, model, precision, device);
  return costs;
}

}  // namespace trainyard
