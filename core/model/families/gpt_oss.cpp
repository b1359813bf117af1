#include "model/families/fields.h"

namespace trainyard {
namespace {

ModelConfig with_defaults(const ModelConfig& given) {
  ModelConfig config = given.with_defaults({{"vocab_size", 201088},
                                            {"hidden_size", 2880},
                                            {"intermediate_size", 2880},
                                            {"num_hidden_layers", 36},
                                            {"num_attention_heads", 64},
                                            {"num_key_value_heads", 8},
                                            {"head_dim", 64},
                                            {"max_position_embeddings", 131072},
                                            {"rms_norm_eps", 1e-5},
                                            {"sliding_window", 128},
                                            {"num_experts", 128},
                                            {"num_experts_per_tok", 4},
                                            {"rope_theta", 150000}});
  if (config.has("rope_parameters") || config.has("rope_scaling")) return config;
  return config.with(
      {{"rope_parameters",
        {{"rope_type", "yarn"}, {"factor", 32}, {"truncate", false}, {"original_max_position_embeddings", 4096}}}});
}

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_defaults(given);
  Decoder decoder = read_stem(config);
  AttentionPart attention = read_attention(config, decoder);
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", true);
  attention.has_sinks = true;
  ExpertsPart experts = read_experts(config, "intermediate_size", decoder);
  experts.router = "mlp.router";
  experts.clamped = {.alpha = config.number("swiglu_alpha", 1.702), .limit = read_positive(config, "swiglu_limit", 7)};
  experts.bias = experts.transposed = true;
  experts.mxfp4 = config.has("quantization_config");
  const auto is_even = [](std::int64_t layer) { return layer % 2 == 0; };
  set_layers(decoder, attention, read_windows(config, config.size("sliding_window", 0), is_even), experts);
  return decoder;
}

}  // namespace

Family gpt_oss_family() {
  return {.model_type = "gpt_oss",
          .architectures = {"GptOssForCausalLM", "GptOssModel"},
          .read = read,
          .reads_mxfp4 = true,
          .overflows_fp16 = true,
          .gguf = {.architecture = "gpt-oss",
                   .ffn_norm = "post_attention_norm",
                   .layers = GgufLayers::kPeriodicWindows,
                   .biases = GgufBiases::kNeedsOutput,
                   .head = GgufHead::kSeparate,
                   .approximates_yarn = true},
          .presets = {
              {"tiny-gpt-oss",
               R"({"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 131072, "tie_word_embeddings": true,
        "num_local_experts": 8, "num_experts_per_tok": 2, "head_dim": 16, "sliding_window": 16})"},
              {"gpt-oss-20b",
               R"({"vocab_size": 201088, "num_hidden_layers": 24, "hidden_size": 2880, "intermediate_size": 2880,
        "num_attention_heads": 64, "num_key_value_heads": 8, "max_position_embeddings": 131072, "head_dim": 64,
        "sliding_window": 128, "num_local_experts": 32, "num_experts_per_tok": 4})"},
          }};
}

}  // namespace trainyard
