#include "model/families/gemma_fields.h"
#include <cmath>

namespace trainyard {

ModelConfig with_gemma_defaults(const ModelConfig& config) {
  return config.with_defaults({{"hidden_size", 2304},
                               {"intermediate_size", 9216},
                               {"num_hidden_layers", 26},
                               {"num_attention_heads", 8},
                               {"num_key_value_heads", 4},
                               {"head_dim", 256},
                               {"max_position_embeddings", 131072},
                               {"sliding_window", 4096},
                               {"tie_word_embeddings", true}});
}

Decoder read_gemma_stem(const ModelConfig& config) {
  // "vision" concerns only the tokens of images.
  const std::string bidirectional = "use_bidirectional_attention";
  if (config.values().value(bidirectional, Json()) != "vision") config.require(bidirectional, false);
  Decoder decoder = read_stem(config);
  decoder.norm = NormKind::kRmsOnePlus;
  decoder.embedding_scale = std::sqrt(static_cast<double>(decoder.hidden_size));
  decoder.rounds_embedding_scale = true;
  decoder.logit_softcap = config.number("final_logit_softcapping", 0);
  return decoder;
}

AttentionPart read_gemma_heads(const ModelConfig& config) {
  AttentionPart attention = read_heads(config);
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", false);
  attention.scale = 1 / std::sqrt(read_positive(config, "query_pre_attn_scalar", 256));
  return attention;
}

MlpPart read_gemma_mlp(const ModelConfig& config) {
  config.require("hidden_activation", "gelu_pytorch_tanh");
  return {.intermediate_size = config.size("intermediate_size", 9216), .activation = Activation::kGeglu};
}

DecoderLayer gemma_layer(const AttentionPart& attention, const MlpPart& mlp) {
  return {{{"input_layernorm", layer_part(attention), "post_attention_layernorm"},
           {"pre_feedforward_layernorm", layer_part(mlp), "post_feedforward_layernorm"}}};
}

ModelConfig with_rope_of(const ModelConfig& config, const std::string& layer_type, const Json& defaults) {
  const ModelConfig by_type = config.section("rope_parameters");
  for (const Json& each : by_type.values()) {
    if (!each.is_object() && !each.is_null())
      config.refuse("rope_parameters", "Expected settings for each layer type.");
  }
  return config.with(
      {{"rope_parameters", by_type.section(layer_type).with_defaults(defaults).values()}, {"rope_scaling", nullptr}});
}

}  // namespace trainyard
