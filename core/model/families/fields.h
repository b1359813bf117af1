#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>
#include "model/families/family.h"
#include "model/parts/part.h"

// Config readers that several families share. All throw FileError, naming the field.

namespace trainyard {

double read_positive(const ModelConfig& config, const std::string& field, double fallback);
std::int64_t read_layer_count(const ModelConfig& config, const std::string& field = "num_hidden_layers",
                              std::int64_t default_value = 32);

/// Reads what is outside the layers, with Llama's names and defaults. The layers have no branches yet.
Decoder read_stem(const ModelConfig& config);

/// Reads the heads. The result has no biases, no RoPE and no sliding window.
AttentionPart read_heads(const ModelConfig& config);

/// The same with RoPE over the whole head, whose table is added to the decoder.
AttentionPart read_attention(const ModelConfig& config, Decoder& decoder);

/// Reads a SwiGLU MLP without biases.
MlpPart read_mlp(const ModelConfig& config);

/// Reads the number of experts and how many each token uses, and gives the decoder their balance loss.
ExpertsPart read_experts(const ModelConfig& config, const std::string& size_field, Decoder& decoder);

/// Llama's layer: a norm before each of its two parts.
template <typename Mixer, typename FeedForward>
DecoderLayer pre_norm_layer(const Mixer& mixer, const FeedForward& feed_forward) {
  return {{{"input_layernorm", layer_part(mixer)}, {"post_attention_layernorm", layer_part(feed_forward)}}};
}

/// Makes every layer a pre_norm_layer(), with its own sliding window.
template <typename FeedForward>
void set_layers(Decoder& decoder, AttentionPart attention, const std::vector<std::int64_t>& windows,
                const FeedForward& feed_forward) {
  for (std::size_t layer = 0; layer < decoder.layers.size(); ++layer) {
    attention.window = windows[layer];
    decoder.layers[layer] = pre_norm_layer(attention, feed_forward);
  }
}

using LayerRule = std::function<bool(std::int64_t layer)>;

inline bool every_layer(std::int64_t /*layer*/) { return true; }

/// Returns which layers layer_types marks as `type` and not full_attention, or without that field, which `rule` does.
std::vector<bool> read_layer_types(const ModelConfig& config, const std::string& type, const LayerRule& rule);

/// Returns each layer's sliding window: `window` for the sliding layers, and otherwise 0.
std::vector<std::int64_t> read_windows(const ModelConfig& config, std::int64_t window,
                                       const LayerRule& slides = every_layer);

/// For a family that has one window for all layers, or 0 for none: refuses a layer_types that says otherwise.
void require_window_on_every_layer(const ModelConfig& config, std::int64_t window);

/// Adds a RoPE table to the decoder, whose max_positions must be set, and returns its index. It rotates the whole head
/// unless the family `allows_partial` rotation.
std::size_t read_rope(const ModelConfig& config, std::int64_t head_dim, Decoder& decoder, bool allows_partial = false);

}  // namespace trainyard
