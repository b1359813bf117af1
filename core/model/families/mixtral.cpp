#include <algorithm>
#include "model/families/fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"intermediate_size", 14336},
                                                  {"num_key_value_heads", 8},
                                                  {"max_position_embeddings", 131072},
                                                  {"rms_norm_eps", 1e-5},
                                                  {"rope_theta", 1e6}});
  config.require("attention_bias", false);
  Decoder decoder = read_stem(config);
  AttentionPart attention = read_attention(config, decoder);
  attention.window = config.size("sliding_window", 0);
  require_window_on_every_layer(config, attention.window);
  const ExpertsPart experts = read_experts(config, "intermediate_size", decoder);
  std::ranges::fill(decoder.layers, pre_norm_layer(attention, experts));
  return decoder;
}

}  // namespace

Family mixtral_family() {
  return {.model_type = "mixtral",
          .architectures = {"MixtralForCausalLM", "MixtralModel"},
          .read = read,
          .stored = {{"mlp.gate.weight", {"block_sparse_moe.gate.weight"}},
                     {"mlp.experts.gate_up_proj",
                      {"block_sparse_moe.experts.*.w1.weight", "block_sparse_moe.experts.*.w3.weight"}},
                     {"mlp.experts.down_proj", {"block_sparse_moe.experts.*.w2.weight"}}},
          .gguf = kLlamaGguf,
          .presets = {
              {"tiny-mixtral",
               R"({"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "num_local_experts": 8, "num_experts_per_tok": 2})"},
              {"mixtral-8x7b",
               R"({"vocab_size": 32000, "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336,
        "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 32768, "num_local_experts": 8,
        "num_experts_per_tok": 2})"},
          }};
}

}  // namespace trainyard
