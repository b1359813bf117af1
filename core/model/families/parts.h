#pragma once

#include <cstdint>

#include "model/decoder.h"
#include "model/model_config.h"

// Config readers that several families share. All throw FileError, naming the field.

namespace trainyard {

/// Reads Llama's module names, sizes and RoPE, with no biases and no sliding window.
Decoder read_llama_like(const ModelConfig& config);

/// Sets the decoder's RoPE members. Its head_dim and max_positions must already be set.
void read_rope(const ModelConfig& config, Decoder& decoder);

/// Sets a sliding window (0 for none) on the layers that layer_types marks, or without that field on layer `first` and
/// later ones.
void read_sliding_windows(const ModelConfig& config, std::int64_t window, std::int64_t first, Decoder& decoder);

/// Reads use_sliding_window and max_window_layers.
void read_qwen_sliding_windows(const ModelConfig& config, Decoder& decoder);

}  // namespace trainyard
