#include "model/families/fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"vocab_size", 128256},
                                                  {"hidden_size", 2048},
                                                  {"num_hidden_layers", 36},
                                                  {"num_attention_heads", 16},
                                                  {"num_key_value_heads", 4},
                                                  {"max_position_embeddings", 32768},
                                                  {"tie_word_embeddings", true},
                                                  {"rope_theta", 2e6}});
  Decoder decoder = read_stem(config);
  AttentionPart attention = read_attention(config, decoder);
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", false);
  MlpPart mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias", false);

  // Despite its name, the list has 1 for a layer with RoPE.
  const std::vector<double> listed = config.numbers("no_rope_layers");
  if (config.has("no_rope_layers") && listed.size() < decoder.layers.size()) {
    config.refuse("no_rope_layers", "Expected num_hidden_layers entries.");
  }
  const std::int64_t interval = config.size("no_rope_layer_interval", 4);
  const auto lacks_rope = [&](std::int64_t layer) {
    return listed.empty() ? (layer + 1) % interval == 0 : listed[layer] == 0;
  };
  const std::int64_t window = config.flag("use_sliding_window", false) ? config.size("sliding_window", 0) : 0;
  const std::vector<std::int64_t> windows = read_windows(config, window, lacks_rope);
  for (std::int64_t layer = 0; layer < std::ssize(decoder.layers); ++layer) {
    AttentionPart own = attention;
    own.window = windows[layer];
    if (lacks_rope(layer)) own.rope.reset();
    decoder.layers[layer] = pre_norm_layer(own, mlp);
  }
  return decoder;
}

}  // namespace

Family smollm3_family() {
  return {
      .model_type = "smollm3",
      .architectures = {"SmolLM3ForCausalLM", "SmolLM3Model"},
      .read = read,
      .gguf = {.architecture = "smollm3", .adjacent_rope_pairs = true, .no_rope_period = 4, .fallback = &kLlamaGguf},
      .presets = {
          {"tiny-smollm3",
           R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 4, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "pad_token_id": null})"},
          {"smollm3-3b",
           R"({"vocab_size": 128256, "num_hidden_layers": 36, "hidden_size": 2048, "intermediate_size": 11008,
        "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 65536,
        "rope_theta": 5000000.0, "tie_word_embeddings": true})"},
      }};
}

}  // namespace trainyard
