#include <algorithm>
#include <cmath>
#include <numbers>

#include "plan/families/families.h"

namespace trainyard {
namespace {

/// Llama 3 keeps the fast frequencies, divides the slow ones by `factor`, and blends those between.
float stretch_like_llama3(float frequency, const ModelConfig& rope, std::int64_t max_positions) {
  const double low = rope.number("low_freq_factor", 1);
  const double high = rope.number("high_freq_factor", 4);
  if (high <= low) rope.refuse("high_freq_factor", "It must be above low_freq_factor.");
  const auto context = static_cast<double>(rope.size("original_max_position_embeddings", max_positions));
  const double turns = context * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / rope.number("factor", 1)));
}

std::vector<float> read_rotary_frequencies(const ModelConfig& config, const Decoder& decoder) {
  // Over time `type` became `rope_type`, and `rope_theta` moved with `rope_scaling` into `rope_parameters`.
  const std::string section = config.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  const ModelConfig rope = config.section(section);
  const std::string type = rope.text("rope_type", rope.text("type", "default"));
  const bool by_layer = std::ranges::any_of(rope.values(), [](const Json& value) { return value.is_object(); });
  if (by_layer || (type != "default" && type != "linear" && type != "llama3")) {
    config.refuse(section, "Trainyard supports the rotary types default, linear and llama3, alike for all layers.");
  }
  config.require("partial_rotary_factor", 1);
  rope.require("partial_rotary_factor", 1);
  const auto theta = static_cast<float>(rope.number("rope_theta", config.number("rope_theta", 10000)));
  if (theta == 0 || rope.number("factor", 1) == 0) config.refuse(section, "rope_theta and factor must be above 0.");

  std::vector<float> frequencies;
  for (std::int64_t i = 0; i < decoder.head_width; i += 2) {
    float frequency = 1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(decoder.head_width));
    if (type == "linear") frequency /= static_cast<float>(rope.number("factor", 1));
    if (type == "llama3") frequency = stretch_like_llama3(frequency, rope, decoder.max_positions);
    frequencies.push_back(frequency);
  }
  return frequencies;
}

}  // namespace

Decoder read_llama(const ModelConfig& config) {
  config.require("hidden_act", "silu");

  Decoder decoder;
  decoder.names = {.body = "model",
                   .tokens = "embed_tokens",
                   .layers = "layers",
                   .attention_norm = "input_layernorm",
                   .attention_in = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                   .attention_out = "self_attn.o_proj",
                   .mlp_norm = "post_attention_layernorm",
                   .mlp_in = {"mlp.gate_proj", "mlp.up_proj"},
                   .mlp_out = "mlp.down_proj",
                   .final_norm = "norm"};
  decoder.vocabulary = config.size("vocab_size", 32000);
  decoder.width = config.size("hidden_size", 4096);
  decoder.layers = config.size("num_hidden_layers", 32);
  decoder.heads = config.size("num_attention_heads", 32);
  decoder.kv_heads = config.size("num_key_value_heads", decoder.heads);
  if (decoder.heads % decoder.kv_heads != 0) config.refuse("num_key_value_heads", "It must divide the head count.");
  decoder.head_width = config.size("head_dim", decoder.width / decoder.heads);
  if (decoder.head_width == 0 || decoder.head_width % 2 != 0) {
    config.refuse("num_attention_heads", "Rotary positions need an even number of features in each head.");
  }
  decoder.mlp_width = config.size("intermediate_size", 11008);
  decoder.max_positions = config.size("max_position_embeddings", 2048);

  decoder.norm_eps = config.number("rms_norm_eps", 1e-6);
  decoder.rotary_frequencies = read_rotary_frequencies(config, decoder);
  decoder.attention_bias = config.flag("attention_bias", false);
  decoder.mlp_bias = config.flag("mlp_bias", false);
  decoder.tied = config.flag("tie_word_embeddings", false);

  decoder.attention_dropout = config.probability("attention_dropout", 0);
  decoder.init_std = decoder.residual_init_std = config.number("initializer_range", 0.02);
  return decoder;
}

}  // namespace trainyard
