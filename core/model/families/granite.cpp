#include <algorithm>
#include "model/families/fields.h"
#include "model/families/granite_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& config) {
  Decoder decoder = read_stem(config);
  MlpPart mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias", false);
  read_granite_layers(config, layer_part(mlp), decoder);
  return decoder;
}

}  // namespace

void read_granite_layers(const ModelConfig& config, const std::shared_ptr<const LayerPart>& feed_forward,
                         Decoder& decoder) {
  config.require("position_embedding_type", "rope");
  require_window_on_every_layer(config, 0);
  decoder.embedding_scale = config.number("embedding_multiplier", 1);
  decoder.logit_scale = 1 / read_positive(config, "logits_scaling", 1);
  AttentionPart attention = read_attention(config, decoder);
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", false);
  attention.scale = read_positive(config, "attention_multiplier", 1);
  const double scale = config.number("residual_multiplier", 1);
  std::ranges::fill(decoder.layers,
                    DecoderLayer{{{.pre_norm = "input_layernorm", .part = layer_part(attention), .scale = scale},
                                  {.pre_norm = "post_attention_layernorm", .part = feed_forward, .scale = scale}}});
}

Family granite_family() {
  return {.model_type = "granite",
          .architectures = {"GraniteForCausalLM", "GraniteModel"},
          .read = read,
          .gguf = {.architecture = "granite",
                   .adjacent_rope_pairs = true,
                   .rope_factors = GgufRopeFactors::kAny,
                   .biases = GgufBiases::kAny,
                   .reads_multipliers = true},
          .presets = {
              {"tiny-granite",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "embedding_multiplier": 12.0, "residual_multiplier": 0.22, "attention_multiplier": 0.0625,
        "logits_scaling": 6.0})"},
              {"granite-3.3-2b",
               R"({"vocab_size": 49159, "num_hidden_layers": 40, "hidden_size": 2048, "intermediate_size": 8192,
        "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-05,
        "rope_theta": 10000000.0, "tie_word_embeddings": true, "embedding_multiplier": 12.0,
        "residual_multiplier": 0.22, "attention_multiplier": 0.015625, "logits_scaling": 8.0})"},
          }};
}

}  // namespace trainyard
