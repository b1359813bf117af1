#include "model/families/fields.h"
#include "model/families/qwen_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"vocab_size", 248320},
                                                  {"intermediate_size", 12288},
                                                  {"num_key_value_heads", 4},
                                                  {"max_position_embeddings", 32768}});
  Decoder decoder = read_stem(config);
  read_qwen3_5_layers(config, layer_part(read_mlp(config)), decoder);
  return decoder;
}

}  // namespace

Family qwen3_5_family() {
  return {.model_type = "qwen3_5_text",
          .architectures = {"Qwen3_5ForCausalLM", "Qwen3_5TextModel"},
          .read = read,
          .multimodal = {"qwen3_5", "Qwen3_5ForConditionalGeneration"},
          .gguf = {.architecture = "qwen35",
                   .ffn_norm = "post_attention_norm",
                   .layers = GgufLayers::kPeriodicDeltaRule,
                   .multimodal_rope = true},
          .presets = {
              {"tiny-qwen3.5",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "head_dim": 32, "linear_num_key_heads": 2, "linear_num_value_heads": 4,
        "linear_key_head_dim": 16, "linear_value_head_dim": 16, "full_attention_interval": 2})"},
              {"qwen3.5-0.8b",
               R"({"vocab_size": 248320, "num_hidden_layers": 24, "hidden_size": 1024, "intermediate_size": 3584,
        "num_attention_heads": 8, "num_key_value_heads": 2, "max_position_embeddings": 262144, "head_dim": 256,
        "linear_num_key_heads": 16, "linear_num_value_heads": 16, "rope_theta": 10000000.0,
        "tie_word_embeddings": true})"},
              {"qwen3.5-2b",
               R"({"vocab_size": 248320, "num_hidden_layers": 24, "hidden_size": 2048, "intermediate_size": 6144,
        "num_attention_heads": 8, "num_key_value_heads": 2, "max_position_embeddings": 262144, "head_dim": 256,
        "linear_num_key_heads": 16, "linear_num_value_heads": 16, "rope_theta": 10000000.0,
        "tie_word_embeddings": true})"},
              {"qwen3.5-4b",
               R"({"vocab_size": 248320, "num_hidden_layers": 32, "hidden_size": 2560, "intermediate_size": 9216,
        "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 262144, "head_dim": 256,
        "linear_num_key_heads": 16, "linear_num_value_heads": 32, "rope_theta": 10000000.0,
        "tie_word_embeddings": true})"},
              {"qwen3.5-9b",
               R"({"vocab_size": 248320, "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 12288,
        "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 262144, "head_dim": 256,
        "linear_num_key_heads": 16, "linear_num_value_heads": 32, "rope_theta": 10000000.0})"},
              {"qwen3.5-27b",
               R"({"vocab_size": 248320, "num_hidden_layers": 64, "hidden_size": 5120, "intermediate_size": 17408,
        "num_attention_heads": 24, "num_key_value_heads": 4, "max_position_embeddings": 262144, "head_dim": 256,
        "linear_num_key_heads": 16, "linear_num_value_heads": 48, "rope_theta": 10000000.0})"},
          }};
}

}  // namespace trainyard
