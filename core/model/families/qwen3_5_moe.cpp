#include "model/families/fields.h"
#include "model/families/qwen_fields.h"

namespace trainyard {
namespace {

Decoder read(const ModelConfig& given) {
  const ModelConfig config = given.with_defaults({{"vocab_size", 248320},
                                                  {"hidden_size", 2048},
                                                  {"num_hidden_layers", 40},
                                                  {"num_key_value_heads", 2},
                                                  {"max_position_embeddings", 32768},
                                                  {"num_experts", 256},
                                                  {"num_experts_per_tok", 8},
                                                  {"moe_intermediate_size", 512}});
  config.require("norm_topk_prob", true);
  Decoder decoder = read_stem(config);
  ExpertsPart experts = read_experts(config, "moe_intermediate_size", decoder);
  experts.shared = {.up_proj = {"mlp.shared_expert.gate_proj", "mlp.shared_expert.up_proj"},
                    .down_proj = "mlp.shared_expert.down_proj",
                    .intermediate_size = config.size("shared_expert_intermediate_size", 512)};
  experts.shared_gate = "mlp.shared_expert_gate";
  read_qwen3_5_layers(config, layer_part(experts), decoder);
  return decoder;
}

}  // namespace

Family qwen3_5_moe_family() {
  return {.model_type = "qwen3_5_moe_text",
          .architectures = {"Qwen3_5MoeForCausalLM", "Qwen3_5MoeTextModel"},
          .read = read,
          .multimodal = {"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration"},
          .stored = qwen_stored_experts(),
          .is_published_stacked = true,
          .gguf = {.architecture = "qwen35moe",
                   .ffn_norm = "post_attention_norm",
                   .layers = GgufLayers::kPeriodicDeltaRule,
                   .multimodal_rope = true},
          .presets = {
              {"tiny-qwen3.5-moe",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "head_dim": 32, "linear_num_key_heads": 2, "linear_num_value_heads": 4,
        "linear_key_head_dim": 16, "linear_value_head_dim": 16, "full_attention_interval": 2,
        "num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 64,
        "shared_expert_intermediate_size": 64})"},
              {"qwen3.5-35b-a3b",
               R"({"vocab_size": 248320, "num_hidden_layers": 40, "hidden_size": 2048, "num_attention_heads": 16,
        "num_key_value_heads": 2, "max_position_embeddings": 262144, "head_dim": 256, "linear_num_key_heads": 16,
        "linear_num_value_heads": 32, "rope_theta": 10000000.0, "num_experts": 256, "num_experts_per_tok": 8,
        "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})"},
          }};
}

}  // namespace trainyard
