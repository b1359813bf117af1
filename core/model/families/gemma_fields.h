#pragma once

#include <string>
#include "model/families/fields.h"

// What the Gemma families share.

namespace trainyard {

/// Fills in the defaults that all Gemma families have.
ModelConfig with_gemma_defaults(const ModelConfig& config);

/// read_stem() with Gemma's scaled embedding, norms and cap on the logits.
Decoder read_gemma_stem(const ModelConfig& config);

/// read_heads() with Gemma's biases and score scale.
AttentionPart read_gemma_heads(const ModelConfig& config);

MlpPart read_gemma_mlp(const ModelConfig& config);

/// A norm before and after each part.
DecoderLayer gemma_layer(const AttentionPart& attention, const MlpPart& mlp);

/// Returns `config` with only one layer type's RoPE settings, which start from `defaults`.
ModelConfig with_rope_of(const ModelConfig& config, const std::string& layer_type, const Json& defaults);

}  // namespace trainyard
