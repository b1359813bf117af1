#include "model/families/fields.h"
#include "model/families/qwen_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_qwen_defaults(given).with_defaults({{"head_dim", 128}});
  Decoder decoder = read_stem(config);
  const AttentionPart attention = read_qwen3_attention(config, decoder);
  set_layers(decoder, attention, read_qwen_windows(config), read_mlp(config));
  return decoder;
}

}  // namespace

Family qwen3_family() {
  return {.model_type = "qwen3",
          .architectures = {"Qwen3ForCausalLM", "Qwen3Model"},
          .read = read,
          .gguf = {.architecture = "qwen3"},
          .presets = {
              {"tiny-qwen3",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "head_dim": 32, "use_sliding_window": true, "sliding_window": 16, "max_window_layers": 1})"},
              {"tiny-heads-128",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 1, "max_position_embeddings": 8192, "tie_word_embeddings": true,
        "head_dim": 128, "use_sliding_window": true, "sliding_window": 48, "max_window_layers": 1})"},
              {"qwen3-0.6b",
               R"({"vocab_size": 151936, "num_hidden_layers": 28, "hidden_size": 1024, "intermediate_size": 3072,
        "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128,
        "max_position_embeddings": 40960, "rope_theta": 1000000.0, "tie_word_embeddings": true})"},
              {"qwen3-8b",
               R"({"vocab_size": 151936, "num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288,
        "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128,
        "max_position_embeddings": 40960, "rope_theta": 1000000.0})"},
              {"qwen3-4b-2507",
               R"({"vocab_size": 151936, "num_hidden_layers": 36, "hidden_size": 2560, "intermediate_size": 9728,
        "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 262144, "head_dim": 128,
        "rope_theta": 5000000.0, "tie_word_embeddings": true})"},
          }};
}

}  // namespace trainyard
