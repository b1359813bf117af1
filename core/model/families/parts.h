#pragma once

#include <cstdint>

#include "model/decoder.h"
#include "model/model_config.h"

// What several families read alike. All throw FileError, naming the field.

namespace trainyard {

/// Llama's names, sizes and rotary positions, with no bias and no window.
Decoder read_llama_like(const ModelConfig& config);

/// Sets the rotary members from the config and from the head's width and the positions, which must be set.
void read_rotary(const ModelConfig& config, Decoder& decoder);

/// Gives `window` (0 for none) to the layers that layer_types names, or without that field to those from `first` on.
void read_windows(const ModelConfig& config, std::int64_t window, std::int64_t first, Decoder& decoder);

/// By use_sliding_window and max_window_layers.
void read_qwen_windows(const ModelConfig& config, Decoder& decoder);

}  // namespace trainyard
