#include "model/families/fields.h"
#include "model/families/granite_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& config) {
  Decoder decoder = read_stem(config);
  ExpertsPart experts = read_experts(config, "intermediate_size", decoder);
  experts.router = "block_sparse_moe.router";
  experts.experts = "block_sparse_moe.experts";
  read_granite_layers(config, layer_part(experts), decoder);
  return decoder;
}

}  // namespace

Family granite_moe_family() {
  return {.model_type = "granitemoe",
          .architectures = {"GraniteMoeForCausalLM", "GraniteMoeModel"},
          .read = read,
          .stored = {{"block_sparse_moe.router.weight", {"block_sparse_moe.router.layer.weight"}},
                     {"block_sparse_moe.experts.gate_up_proj", {"block_sparse_moe.input_linear.weight"}},
                     {"block_sparse_moe.experts.down_proj", {"block_sparse_moe.output_linear.weight"}}},
          .gguf = {.architecture = "granitemoe",
                   .adjacent_rope_pairs = true,
                   .rope_factors = GgufRopeFactors::kAny,
                   .biases = GgufBiases::kAny,
                   .reads_multipliers = true},
          .presets = {
              {"tiny-granite-moe",
               R"({"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "embedding_multiplier": 12.0, "residual_multiplier": 0.22, "attention_multiplier": 0.0625,
        "logits_scaling": 6.0, "num_local_experts": 8, "num_experts_per_tok": 2})"},
              {"granite-3.1-1b-a400m",
               R"({"vocab_size": 49155, "num_hidden_layers": 24, "hidden_size": 1024, "intermediate_size": 512,
        "num_attention_heads": 16, "num_key_value_heads": 8, "max_position_embeddings": 131072,
        "rope_theta": 1500000.0, "tie_word_embeddings": true, "embedding_multiplier": 12.0,
        "residual_multiplier": 0.22, "attention_multiplier": 0.015625, "logits_scaling": 6.0, "num_local_experts": 32,
        "num_experts_per_tok": 8})"},
          }};
}

}  // namespace trainyard
