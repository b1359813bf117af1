#include "model/families/fields.h"
#include <fmt/format.h>
#include <algorithm>

namespace trainyard {
namespace {

std::int64_t hidden_size_of(const ModelConfig& config) { return config.size("hidden_size", 4096); }

void require_silu(const ModelConfig& config) {
  if (config.text("hidden_act", "silu") != "swish") config.require("hidden_act", "silu");
}

}  // namespace

double read_positive(const ModelConfig& config, const std::string& field, double fallback) {
  const double value = config.number(field, fallback);
  if (value == 0) config.refuse(field, "Expected a number above 0.");
  return value;
}

std::int64_t read_layer_count(const ModelConfig& config, const std::string& field, std::int64_t default_value) {
  // Far beyond any real model. Each layer is described before any weight is read.
  constexpr std::int64_t kMaxLayers = 4096;
  const std::int64_t layers = config.size(field, default_value);
  if (layers > kMaxLayers) config.refuse(field, fmt::format("Expected at most {}.", kMaxLayers));
  return layers;
}

Decoder read_stem(const ModelConfig& config) {
  const double init_std = config.number("initializer_range", 0.02);
  return {.vocab_size = config.size("vocab_size", 32000),
          .hidden_size = hidden_size_of(config),
          .max_positions = config.size("max_position_embeddings", 2048),
          .layers = std::vector<DecoderLayer>(read_layer_count(config)),
          .norm_eps = config.number("rms_norm_eps", 1e-6),
          .tied = config.flag("tie_word_embeddings", false),
          .attention_dropout = config.probability("attention_dropout", 0),
          .init_std = init_std,
          .residual_init_std = init_std};
}

AttentionPart read_heads(const ModelConfig& config) {
  AttentionPart part{.num_heads = config.size("num_attention_heads", 32)};
  part.num_kv_heads = config.size("num_key_value_heads", part.num_heads);
  if (part.num_heads % part.num_kv_heads != 0)
    config.refuse("num_key_value_heads", "It must divide num_attention_heads.");
  part.head_dim = config.size("head_dim", hidden_size_of(config) / part.num_heads);
  if (part.head_dim == 0 || part.head_dim % 2 != 0)
    config.refuse("num_attention_heads", "RoPE needs an even head_dim.");
  return part;
}

AttentionPart read_attention(const ModelConfig& config, Decoder& decoder) {
  AttentionPart part = read_heads(config);
  part.rope = read_rope(config, part.head_dim, decoder);
  return part;
}

MlpPart read_mlp(const ModelConfig& config) {
  require_silu(config);
  return {.intermediate_size = config.size("intermediate_size", 11008)};
}

ExpertsPart read_experts(const ModelConfig& config, const std::string& size_field, Decoder& decoder) {
  require_silu(config);
  config.require("router_jitter_noise", 0);
  // transformers accepts either name.
  const ExpertsPart part{.num_experts = config.size("num_local_experts", config.size("num_experts", 8)),
                         .top_k = config.size("num_experts_per_tok", 2),
                         .intermediate_size = config.size(size_field, 11008)};
  if (part.top_k > part.num_experts) config.refuse("num_experts_per_tok", "It is more than the number of experts.");
  if (config.flag("output_router_logits", false)) decoder.balance_loss = config.number("router_aux_loss_coef", 0.001);
  return part;
}

std::vector<bool> read_layer_types(const ModelConfig& config, const std::string& type, const LayerRule& rule) {
  const std::vector<std::string> types = config.texts("layer_types");
  std::vector<bool> marked(read_layer_count(config));
  if (config.has("layer_types") && types.size() != marked.size()) {
    config.refuse("layer_types", "Expected num_hidden_layers entries.");
  }
  for (std::int64_t layer = 0; layer < std::ssize(marked); ++layer) {
    marked[layer] = types.empty() ? rule(layer) : types[layer] == type;
    if (!types.empty() && !marked[layer] && types[layer] != "full_attention") {
      config.refuse("layer_types", fmt::format("This family has full_attention and {}, not {}.", type, types[layer]));
    }
  }
  return marked;
}

std::vector<std::int64_t> read_windows(const ModelConfig& config, std::int64_t window, const LayerRule& slides) {
  std::vector<std::int64_t> windows;
  for (const bool is_sliding : read_layer_types(config, "sliding_attention", slides)) {
    if (is_sliding && window == 0 && config.has("layer_types")) {
      config.refuse("layer_types", "It has sliding layers, but no sliding_window is in use.");
    }
    windows.push_back(is_sliding ? window : 0);
  }
  return windows;
}

void require_window_on_every_layer(const ModelConfig& config, std::int64_t window) {
  const std::vector<std::int64_t> windows = read_windows(config, window);
  if (std::ranges::count(windows, window) != std::ssize(windows)) {
    config.refuse("layer_types", "In this family, all layers have the sliding window or none does.");
  }
}

}  // namespace trainyard
