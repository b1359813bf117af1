#include "model/families/fields.h"
#include "model/families/gemma_fields.h"

namespace trainyard {
namespace {

/// In older configs, rope_theta and rope_scaling are the global layers'.
ModelConfig with_global_rope(const ModelConfig& config) {
  const ModelConfig own = with_rope_of(config, "full_attention", {{"rope_theta", config.number("rope_theta", 1e6)}});
  Json settings = own.section("rope_parameters").values();
  const ModelConfig scaling = config.section("rope_scaling");
  if (scaling.has("type")) settings.erase("rope_type");
  settings.update(scaling.values());
  return own.with({{"rope_parameters", settings}});
}

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_gemma_defaults(given.with_defaults({{"vocab_size", 262208}}));
  // transformers reads this field and never applies it.
  config.require("attn_logit_softcapping", nullptr);
  Decoder decoder = read_gemma_stem(config);
  AttentionPart attention = read_gemma_heads(config);
  attention.qk_norm = QkNorm::kPerHead;
  const Json local_theta = {{"rope_theta", config.number("rope_local_base_freq", 1e4)}};
  const std::size_t global_rope = read_rope(with_global_rope(config), attention.head_dim, decoder);
  const std::size_t local_rope =
      read_rope(with_rope_of(config, "sliding_attention", local_theta), attention.head_dim, decoder);

  const std::int64_t period = config.size("sliding_window_pattern", 6);
  const std::vector<std::int64_t> windows = read_windows(config, config.size("sliding_window", 4096),
                                                         [&](std::int64_t layer) { return (layer + 1) % period != 0; });
  for (std::size_t layer = 0; layer < decoder.layers.size(); ++layer) {
    attention.window = windows[layer];
    attention.rope = windows[layer] > 0 ? local_rope : global_rope;
    decoder.layers[layer] = gemma_layer(attention, read_gemma_mlp(config));
  }
  return decoder;
}

}  // namespace

Family gemma3_family() {
  return {.model_type = "gemma3_text",
          .architectures = {"Gemma3ForCausalLM", "Gemma3TextModel"},
          .read = read,
          .overflows_fp16 = true,
          .multimodal = {"gemma3", "Gemma3ForConditionalGeneration"},
          .gguf = {.architecture = "gemma3",
                   .layers = GgufLayers::kPeriodicOrNoWindows,
                   .softcaps = GgufSoftcaps::kLogits,
                   .scores_by_hidden_size_at = 62},
          .presets = {
              {"tiny-gemma3",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "head_dim": 32, "sliding_window": 16, "query_pre_attn_scalar": 32,
        "layer_types": ["sliding_attention", "full_attention"]})"},
              {"gemma3-270m",
               R"({"vocab_size": 262144, "num_hidden_layers": 18, "hidden_size": 640, "intermediate_size": 2048,
        "num_attention_heads": 4, "num_key_value_heads": 1, "max_position_embeddings": 32768, "head_dim": 256,
        "sliding_window": 512})"},
              {"gemma3-1b",
               R"({"vocab_size": 262144, "num_hidden_layers": 26, "hidden_size": 1152, "intermediate_size": 6912,
        "num_attention_heads": 4, "num_key_value_heads": 1, "max_position_embeddings": 32768, "head_dim": 256,
        "sliding_window": 512})"},
              {"gemma3-4b",
               R"({"vocab_size": 262208, "num_hidden_layers": 34, "hidden_size": 2560, "intermediate_size": 10240,
        "num_attention_heads": 8, "num_key_value_heads": 4, "max_position_embeddings": 131072, "head_dim": 256,
        "sliding_window": 1024, "rope_scaling": {"rope_type": "linear", "factor": 8.0}})"},
          }};
}

}  // namespace trainyard
