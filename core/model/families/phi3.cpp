#include <algorithm>
#include "model/families/fields.h"

namespace trainyard {
namespace {

/// Early Phi-3 configs call longrope su or yarn.
ModelConfig with_longrope_renamed(const ModelConfig& config) {
  Json values = config.values();
  for (const char* field : {"rope_parameters", "rope_scaling"}) {
    const ModelConfig rope = config.section(field);
    const std::string type = rope.text("rope_type", rope.text("type", ""));
    if (type == "su" || type == "yarn") values[field]["rope_type"] = "longrope";
  }
  return {config.file(), std::move(values)};
}

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_longrope_renamed(given).with_defaults({{"vocab_size", 32064},
                                                                         {"hidden_size", 3072},
                                                                         {"intermediate_size", 8192},
                                                                         {"max_position_embeddings", 4096},
                                                                         {"original_max_position_embeddings", 4096},
                                                                         {"rms_norm_eps", 1e-5}});
  for (const char* field : {"attention_bias", "mlp_bias", "lm_head_bias"}) config.require(field, false);
  Decoder decoder = read_stem(config);
  decoder.residual_dropout = config.probability("resid_pdrop", 0);
  AttentionPart attention = read_heads(config);
  attention.qkv_proj = {"self_attn.qkv_proj"};
  attention.rope = read_rope(config, attention.head_dim, decoder, true);
  attention.window = config.size("sliding_window", 0);
  require_window_on_every_layer(config, attention.window);
  MlpPart mlp = read_mlp(config);
  mlp.up_proj = {"mlp.gate_up_proj"};
  std::ranges::fill(decoder.layers, pre_norm_layer(attention, mlp));
  return decoder;
}

}  // namespace

Family phi3_family() {
  return {.model_type = "phi3",
          .architectures = {"Phi3ForCausalLM", "Phi3Model"},
          .read = read,
          .gguf = {.architecture = "phi3", .rope_factors = GgufRopeFactors::kLongRope, .heads_fill_hidden_size = true},
          .presets = {
              {"tiny-phi3",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "partial_rotary_factor": 0.75, "pad_token_id": null})"},
              {"phi4-mini",
               R"({"vocab_size": 200064, "num_hidden_layers": 32, "hidden_size": 3072, "intermediate_size": 8192,
        "num_attention_heads": 24, "num_key_value_heads": 8, "max_position_embeddings": 131072,
        "tie_word_embeddings": true, "partial_rotary_factor": 0.75, "original_max_position_embeddings": 4096,
        "rope_scaling": {"rope_type": "longrope", "short_factor": [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
        "long_factor": [1, 1.118320672, 1.250641126, 1.398617824, 1.564103225, 1.74916897, 1.956131817, 2.187582649,
        2.446418898, 2.735880826, 3.059592084, 3.421605075, 3.826451687, 4.279200023, 4.785517845, 5.351743533,
        5.984965424, 6.693110555, 7.485043894, 8.370679318, 9.36110372, 10.4687158, 11.70738129, 13.09260651,
        14.64173252, 16.37415215, 18.31155283, 20.47818807, 22.90118105, 25.61086418, 28.64115884, 32.03, 32.1, 32.13,
        32.23, 32.6, 32.61, 32.64, 32.66, 32.7, 32.71, 32.93, 32.97, 33.28, 33.49, 33.5, 44.16, 47.77]}})"},
          }};
}

}  // namespace trainyard
