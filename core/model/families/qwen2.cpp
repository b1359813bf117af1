#include "model/families/fields.h"
#include "model/families/qwen_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_qwen_defaults(given);
  Decoder decoder = read_stem(config);
  AttentionPart attention = read_attention(config, decoder);
  attention.qkv_bias = true;
  set_layers(decoder, attention, read_qwen_windows(config), read_mlp(config));
  return decoder;
}

}  // namespace

Family qwen2_family() {
  return {.model_type = "qwen2",
          .architectures = {"Qwen2ForCausalLM", "Qwen2Model"},
          .read = read,
          .gguf = kQwen2Gguf,
          .presets = {
              {"tiny-qwen2",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "use_sliding_window": true, "sliding_window": 16, "max_window_layers": 1})"},
              {"qwen2.5-0.5b",
               R"({"vocab_size": 151936, "num_hidden_layers": 24, "hidden_size": 896, "intermediate_size": 4864,
        "num_attention_heads": 14, "num_key_value_heads": 2, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0, "tie_word_embeddings": true})"},
              {"qwen2.5-1.5b",
               R"({"vocab_size": 151936, "num_hidden_layers": 28, "hidden_size": 1536, "intermediate_size": 8960,
        "num_attention_heads": 12, "num_key_value_heads": 2, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0, "tie_word_embeddings": true})"},
              {"qwen2.5-7b",
               R"({"vocab_size": 152064, "num_hidden_layers": 28, "hidden_size": 3584, "intermediate_size": 18944,
        "num_attention_heads": 28, "num_key_value_heads": 4, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0})"},
              {"qwen1.5-14b",
               R"({"vocab_size": 152064, "num_hidden_layers": 40, "hidden_size": 5120, "intermediate_size": 13696,
        "num_attention_heads": 40, "num_key_value_heads": 40, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0})"},
              {"qwen1.5-32b",
               R"({"vocab_size": 152064, "num_hidden_layers": 64, "hidden_size": 5120, "intermediate_size": 27392,
        "num_attention_heads": 40, "num_key_value_heads": 8, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0})"},
              {"qwen2.5-14b",
               R"({"vocab_size": 152064, "num_hidden_layers": 48, "hidden_size": 5120, "intermediate_size": 13824,
        "num_attention_heads": 40, "num_key_value_heads": 8, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0})"},
          }};
}

}  // namespace trainyard
