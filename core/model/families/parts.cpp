#include "model/families/parts.h"

#include <algorithm>

namespace trainyard {

Decoder read_llama_like(const ModelConfig& config) {
  if (config.text("hidden_act", "silu") != "swish") config.require("hidden_act", "silu");

  Decoder decoder;
  decoder.names = {.body = "model",
                   .embed_tokens = "embed_tokens",
                   .layers = "layers",
                   .attn_norm = "input_layernorm",
                   .qkv_proj = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                   .o_proj = "self_attn.o_proj",
                   .mlp_norm = "post_attention_layernorm",
                   .up_proj = {"mlp.gate_proj", "mlp.up_proj"},
                   .down_proj = "mlp.down_proj",
                   .final_norm = "norm"};
  decoder.vocab_size = config.size("vocab_size", 32000);
  decoder.hidden_size = config.size("hidden_size", 4096);
  decoder.num_layers = config.size("num_hidden_layers", 32);
  decoder.num_heads = config.size("num_attention_heads", 32);
  decoder.num_kv_heads = config.size("num_key_value_heads", decoder.num_heads);
  if (decoder.num_heads % decoder.num_kv_heads != 0)
    config.refuse("num_key_value_heads", "It must divide num_attention_heads.");
  decoder.head_dim = config.size("head_dim", decoder.hidden_size / decoder.num_heads);
  if (decoder.head_dim == 0 || decoder.head_dim % 2 != 0) {
    config.refuse("num_attention_heads", "RoPE needs an even head_dim.");
  }
  decoder.intermediate_size = config.size("intermediate_size", 11008);
  decoder.max_positions = config.size("max_position_embeddings", 2048);

  decoder.norm_eps = config.number("rms_norm_eps", 1e-6);
  read_rope(config, decoder);
  decoder.tied = config.flag("tie_word_embeddings", false);

  decoder.attention_dropout = config.probability("attention_dropout", 0);
  decoder.init_std = decoder.residual_init_std = config.number("initializer_range", 0.02);
  return decoder;
}

void read_sliding_windows(const ModelConfig& config, std::int64_t window, std::int64_t first, Decoder& decoder) {
  const std::vector<std::string> types = config.texts("layer_types");
  if (config.has("layer_types") && std::ssize(types) != decoder.num_layers) {
    config.refuse("layer_types", "Expected num_hidden_layers entries.");
  }
  for (const std::string& type : types) {
    if (type == "full_attention") continue;
    if (type != "sliding_attention") {
      config.refuse("layer_types", "Trainyard supports full_attention and sliding_attention, not " + type + ".");
    }
    if (window == 0) config.refuse("layer_types", "It has sliding layers, but no sliding_window is in use.");
  }
  for (std::int64_t layer = 0; layer < decoder.num_layers; ++layer) {
    const bool slides = types.empty() ? layer >= first : types[layer] != "full_attention";
    decoder.sliding_windows.push_back(slides ? window : 0);
  }
  if (std::ranges::max(decoder.sliding_windows) == 0) decoder.sliding_windows.clear();
}

void read_qwen_sliding_windows(const ModelConfig& config, Decoder& decoder) {
  const ModelConfig filled = config.with_defaults({{"sliding_window", 4096}});
  const std::int64_t window = config.flag("use_sliding_window", false) ? filled.size("sliding_window", 0) : 0;
  read_sliding_windows(config, window, config.size("max_window_layers", 28, 0), decoder);
}

}  // namespace trainyard
