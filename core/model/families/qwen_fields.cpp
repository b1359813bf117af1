#include "model/families/qwen_fields.h"

namespace trainyard {
namespace {

DeltaRulePart read_delta_rule(const ModelConfig& config) {
  const DeltaRulePart part{.num_key_heads = config.size("linear_num_key_heads", 16),
                           .num_value_heads = config.size("linear_num_value_heads", 32),
                           .key_dim = config.size("linear_key_head_dim", 128),
                           .value_dim = config.size("linear_value_head_dim", 128),
                           .conv_width = config.size("linear_conv_kernel_dim", 4)};
  if (part.num_value_heads % part.num_key_heads != 0) {
    config.refuse("linear_num_key_heads", "It must divide linear_num_value_heads.");
  }
  return part;
}

/// For text, the three positions of multimodal RoPE are equal, which makes it ordinary RoPE.
ModelConfig without_mrope(const ModelConfig& config) {
  Json values = config.values();
  for (const char* field : {"rope_parameters", "rope_scaling"}) {
    if (config.section(field).values().empty()) continue;
    for (const char* name : {"mrope_section", "mrope_interleaved"}) values[field].erase(name);
  }
  return {config.file(), std::move(values)};
}

}  // namespace

ModelConfig with_qwen_defaults(const ModelConfig& config) {
  config.require("mlp_bias", false);
  config.require("use_mrope", false);
  return config.with_defaults({{"vocab_size", 151936},
                               {"intermediate_size", 22016},
                               {"num_key_value_heads", 32},
                               {"max_position_embeddings", 32768},
                               {"sliding_window", 4096}});
}

std::vector<std::int64_t> read_qwen_windows(const ModelConfig& config) {
  const std::int64_t window = config.flag("use_sliding_window", false) ? config.size("sliding_window", 0) : 0;
  const std::int64_t first = config.size("max_window_layers", 28, 0);
  return read_windows(config, window, [&](std::int64_t layer) { return layer >= first; });
}

AttentionPart read_qwen3_attention(const ModelConfig& config, Decoder& decoder) {
  AttentionPart attention = read_attention(config, decoder);
  attention.qk_norm = QkNorm::kPerHead;
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", false);
  return attention;
}

void read_qwen3_5_layers(const ModelConfig& config, const std::shared_ptr<const LayerPart>& feed_forward,
                         Decoder& decoder) {
  config.require("attn_output_gate", true);
  config.require("mlp_only_layers", Json::array());
  config.require("mlp_bias", false);
  config.require("use_sliding_window", false);
  if (config.text("output_gate_type", "silu") != "swish") config.require("output_gate_type", "silu");
  decoder.norm = NormKind::kRmsOnePlus;
  AttentionPart attention = read_heads(config.with_defaults({{"num_attention_heads", 16}, {"head_dim", 256}}));
  attention.rope = read_rope(without_mrope(config).with_defaults({{"partial_rotary_factor", 0.25}}), attention.head_dim,
                             decoder, true);
  attention.qk_norm = QkNorm::kPerHead;
  attention.qkv_bias = attention.o_bias = config.flag("attention_bias", false);
  attention.has_output_gate = true;
  const DeltaRulePart delta_rule = read_delta_rule(config);

  const std::int64_t interval = config.size("full_attention_interval", 4);
  const std::vector<bool> is_linear =
      read_layer_types(config, "linear_attention", [&](std::int64_t layer) { return (layer + 1) % interval != 0; });
  for (std::size_t layer = 0; layer < decoder.layers.size(); ++layer) {
    decoder.layers[layer].branches = {
        {"input_layernorm", is_linear[layer] ? layer_part(delta_rule) : layer_part(attention)},
        {"post_attention_layernorm", feed_forward}};
  }
}

std::vector<StoredAs> qwen_stored_experts() {
  return {{"mlp.experts.gate_up_proj", {"mlp.experts.*.gate_proj.weight", "mlp.experts.*.up_proj.weight"}},
          {"mlp.experts.down_proj", {"mlp.experts.*.down_proj.weight"}}};
}

}  // namespace trainyard
