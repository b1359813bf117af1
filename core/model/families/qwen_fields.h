#pragma once

#include <cstdint>
#include <vector>
#include "model/families/fields.h"

// What the Qwen families share.

namespace trainyard {

/// Fills in the defaults of Qwen 2 and 3.
ModelConfig with_qwen_defaults(const ModelConfig& config);

/// Reads use_sliding_window and max_window_layers.
std::vector<std::int64_t> read_qwen_windows(const ModelConfig& config);

AttentionPart read_qwen3_attention(const ModelConfig& config, Decoder& decoder);

/// Reads Qwen3.5's layers, delta-rule and attention, each followed by `feed_forward`.
void read_qwen3_5_layers(const ModelConfig& config, const std::shared_ptr<const LayerPart>& feed_forward,
                         Decoder& decoder);

/// The experts of Qwen's files, which have a matrix for each.
std::vector<StoredAs> qwen_stored_experts();

}  // namespace trainyard
