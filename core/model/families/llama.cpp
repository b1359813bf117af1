#include "model/families/fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& config) {
  Decoder decoder = read_stem(config);
  AttentionPart attention = read_attention(config, decoder);
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", false);
  MlpPart mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias", false);
  // transformers would ignore the window in training but apply it to the KV cache.
  if (config.size("sliding_window", decoder.max_positions) < decoder.max_positions) {
    config.refuse("sliding_window", "Llama has no sliding window. Remove the field, or set model_type to mistral.");
  }
  set_layers(decoder, attention, read_windows(config, 0), mlp);
  return decoder;
}

}  // namespace

Family llama_family() {
  return {.model_type = "llama",
          .architectures = {"LlamaForCausalLM", "LlamaModel"},
          .read = read,
          .gguf = kLlamaGguf,
          .presets = {
              {"tiny-llama",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true})"},
              {"small-llama",
               R"({"hidden_size": 128, "intermediate_size": 352, "num_hidden_layers": 4, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true})"},
              {"tiny-heads-64",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "head_dim": 64, "max_position_embeddings": 8192,
        "tie_word_embeddings": true})"},
              {"llama2-7b",
               R"({"vocab_size": 32000, "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 11008,
        "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-05})"},
              {"llama2-13b",
               R"({"vocab_size": 32000, "num_hidden_layers": 40, "hidden_size": 5120, "intermediate_size": 13824,
        "num_attention_heads": 40, "num_key_value_heads": 40, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-05})"},
              {"llama-65b",
               R"({"vocab_size": 32000, "num_hidden_layers": 80, "hidden_size": 8192, "intermediate_size": 22016,
        "num_attention_heads": 64, "num_key_value_heads": 64, "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-05})"},
              {"llama2-70b",
               R"({"vocab_size": 32000, "num_hidden_layers": 80, "hidden_size": 8192, "intermediate_size": 28672,
        "num_attention_heads": 64, "num_key_value_heads": 8, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-05})"},
              {"smollm2-135m",
               R"({"vocab_size": 49152, "num_hidden_layers": 30, "hidden_size": 576, "intermediate_size": 1536,
        "num_attention_heads": 9, "num_key_value_heads": 3, "max_position_embeddings": 8192, "rms_norm_eps": 1e-05,
        "rope_theta": 100000.0, "tie_word_embeddings": true})"},
              {"smollm2-360m",
               R"({"vocab_size": 49152, "num_hidden_layers": 32, "hidden_size": 960, "intermediate_size": 2560,
        "num_attention_heads": 15, "num_key_value_heads": 5, "max_position_embeddings": 8192, "rms_norm_eps": 1e-05,
        "rope_theta": 100000.0, "tie_word_embeddings": true})"},
              {"smollm2-1.7b",
               R"({"vocab_size": 49152, "num_hidden_layers": 24, "hidden_size": 2048, "intermediate_size": 8192,
        "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 8192, "rms_norm_eps": 1e-05,
        "rope_theta": 130000.0, "tie_word_embeddings": true})"},
              {"llama3.2-1b",
               R"({"vocab_size": 128256, "num_hidden_layers": 16, "hidden_size": 2048, "intermediate_size": 8192,
        "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
        "tie_word_embeddings": true, "rms_norm_eps": 1e-05, "rope_theta": 500000.0,
        "rope_scaling": {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192}})"},
              {"llama3.1-8b",
               R"({"vocab_size": 128256, "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336,
        "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-05,
        "rope_theta": 500000.0, "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
        "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}})"},
          }};
}

}  // namespace trainyard
