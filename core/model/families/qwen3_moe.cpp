#include <algorithm>
#include "model/families/fields.h"
#include "model/families/qwen_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_qwen_defaults(given.with_defaults({{"hidden_size", 2048},
                                                                     {"intermediate_size", 6144},
                                                                     {"num_hidden_layers", 24},
                                                                     {"num_key_value_heads", 4},
                                                                     {"num_experts", 128},
                                                                     {"num_experts_per_tok", 8},
                                                                     {"moe_intermediate_size", 768}}));
  Decoder decoder = read_stem(config);
  AttentionPart attention = read_qwen3_attention(config, decoder);
  // Unlike in Qwen 3, every layer slides.
  attention.window = config.flag("use_sliding_window", false) ? config.size("sliding_window", 0) : 0;
  require_window_on_every_layer(config, attention.window);
  ExpertsPart experts = read_experts(config, "moe_intermediate_size", decoder);
  experts.renormalizes = config.flag("norm_topk_prob", false);
  const std::vector<double> dense_layers = config.numbers("mlp_only_layers");
  const std::int64_t sparse_step = config.size("decoder_sparse_step", 1);
  for (std::int64_t layer = 0; layer < std::ssize(decoder.layers); ++layer) {
    const bool is_dense =
        std::ranges::count(dense_layers, static_cast<double>(layer)) > 0 || (layer + 1) % sparse_step != 0;
    decoder.layers[layer] = is_dense ? pre_norm_layer(attention, read_mlp(config)) : pre_norm_layer(attention, experts);
  }
  return decoder;
}

}  // namespace

Family qwen3_moe_family() {
  return {.model_type = "qwen3_moe",
          .architectures = {"Qwen3MoeForCausalLM", "Qwen3MoeModel"},
          .read = read,
          .stored = qwen_stored_experts(),
          .gguf = {.architecture = "qwen3moe", .needs_experts = true},
          .presets = {
              {"tiny-qwen3-moe",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 64, "norm_topk_prob": true})"},
              {"qwen3-30b-a3b",
               R"({"vocab_size": 151936, "num_hidden_layers": 48, "hidden_size": 2048, "intermediate_size": 6144,
        "num_attention_heads": 32, "num_key_value_heads": 4, "max_position_embeddings": 40960, "head_dim": 128,
        "rope_theta": 1000000.0, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
        "norm_topk_prob": true})"},
          }};
}

}  // namespace trainyard
