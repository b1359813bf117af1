#include "model/families/fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"intermediate_size", 14336},
                                                  {"num_key_value_heads", 8},
                                                  {"max_position_embeddings", 131072},
                                                  {"sliding_window", 4096}});
  config.require("attention_bias", false);
  config.require("mlp_bias", false);
  Decoder decoder = read_stem(config);
  const AttentionPart attention = read_attention(config, decoder);
  set_layers(decoder, attention, read_windows(config, config.size("sliding_window", 0)), read_mlp(config));
  return decoder;
}

}  // namespace

Family mistral_family() {
  return {.model_type = "mistral",
          .architectures = {"MistralForCausalLM", "MistralModel"},
          .read = read,
          .gguf = kLlamaGguf,
          .presets = {
              {"tiny-mistral",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "sliding_window": 16})"},
          }};
}

}  // namespace trainyard
