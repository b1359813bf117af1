#include <algorithm>
#include "model/families/families.h"
#include "model/families/fields.h"

// First-generation Qwen is Qwen 2 with other tensor names and a fused QKV matrix.

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config(given.file(), qwen_as_qwen2(given));
  Decoder decoder = read_stem(config);
  decoder.names = {.body = "transformer", .embed_tokens = "wte", .layers = "h", .final_norm = "ln_f"};
  AttentionPart attention = read_attention(config, decoder);
  attention.qkv_proj = {"attn.c_attn"};
  attention.o_proj = "attn.c_proj";
  attention.qkv_bias = true;
  // w2 is the gate.
  const MlpPart mlp{{"mlp.w2", "mlp.w1"}, "mlp.c_proj", read_mlp(config).intermediate_size};
  std::ranges::fill(decoder.layers, DecoderLayer{{{"ln_1", layer_part(attention)}, {"ln_2", layer_part(mlp)}}});
  for (const char* field : {"use_logn_attn", "use_dynamic_ntk"}) {
    if (given.flag(field, true)) decoder.limiting_field = field;
  }
  decoder.embedding_dropout = given.probability("emb_dropout_prob", 0);
  return decoder;
}

}  // namespace

Json qwen_as_qwen2(const ModelConfig& config) {
  config.require("no_bias", true);
  config.require("rotary_pct", 1);
  config.require("scale_attn_weights", true);
  config.require("use_cache_quantization", false);
  config.require("apply_residual_connection_post_layernorm", false);
  if (config.has("visual")) config.refuse("visual", "Trainyard does not support Qwen-VL.");
  if (config.has("audio")) config.refuse("audio", "Trainyard does not support Qwen-Audio.");

  const std::int64_t hidden_size = config.size("hidden_size", config.size("n_embd", 4096));
  const std::int64_t num_heads = config.size("num_attention_heads", config.size("n_head", 32));
  if (config.size("kv_channels", 128) * num_heads != hidden_size) {
    config.refuse("kv_channels", "It must be hidden_size divided by num_attention_heads.");
  }
  // Qwen's intermediate_size counts the gate and up projections together.
  const std::int64_t gate_and_up_size = config.size("intermediate_size", config.size("ffn_hidden_size", 22016), 2);
  // Both options take effect only past seq_length.
  const bool extends_context = config.flag("use_dynamic_ntk", true) || config.flag("use_logn_attn", true);
  Json qwen2 = {
      {"model_type", "qwen2"},
      {"architectures", {"Qwen2ForCausalLM"}},
      {"vocab_size", config.size("vocab_size", 151936)},
      {"hidden_size", hidden_size},
      {"intermediate_size", gate_and_up_size / 2},
      {"num_hidden_layers", config.size("num_hidden_layers", config.size("n_layer", 32))},
      {"num_attention_heads", num_heads},
      {"num_key_value_heads", num_heads},
      {"max_position_embeddings", config.size(extends_context ? "seq_length" : "max_position_embeddings", 8192)},
      {"rms_norm_eps", config.number("layer_norm_epsilon", 1e-6)},
      {"rope_theta", config.number("rotary_emb_base", 10000)},
      {"tie_word_embeddings", config.flag("tie_word_embeddings", false)},
      {"attention_dropout", config.probability("attn_dropout_prob", 0)},
      {"initializer_range", config.number("initializer_range", 0.02)},
  };
  for (const char* field : {"bos_token_id", "eos_token_id"}) {
    if (config.has(field)) qwen2[field] = config.values()[field];
  }
  return qwen2;
}

Family qwen_family() {
  return {.model_type = "qwen", .architectures = {"QWenLMHeadModel", "QWenModel"}, .read = read, .gguf = kQwen2Gguf};
}

}  // namespace trainyard
