#include <charconv>
#include <map>
#include <utility>
#include "model/families/fields.h"
#include "model/families/gemma_fields.h"

namespace trainyard {
namespace {

/// Returns the config as the global layers see it. They have their own head size, and perhaps number of KV heads.
ModelConfig as_global(const ModelConfig& config, const std::vector<std::int64_t>& windows) {
  if (!config.values().contains("per_layer_config")) {
    Json changes = {{"head_dim", config.size("global_head_dim", 512)}};
    if (config.flag("attention_k_eq_v", false) && config.has("num_global_key_value_heads")) {
      changes["num_key_value_heads"] = config.size("num_global_key_value_heads", 1);
    }
    return config.with(changes);
  }
  const ModelConfig by_layer = config.section("per_layer_config");
  std::vector<nlohmann::json> changes(windows.size(), nlohmann::json::object());
  for (const auto& [key, value] : by_layer.values().items()) {
    std::size_t layer = windows.size();
    std::from_chars(key.data(), key.data() + key.size(), layer);
    if (layer >= windows.size()) by_layer.refuse(key, "Expected a layer's number in per_layer_config.");
    changes[layer] = by_layer.section(key).values();
  }
  const nlohmann::json& global = changes.back();
  bool is_supported = global.size() == global.count("head_dim") + global.count("num_key_value_heads");
  for (std::size_t layer = 0; layer < windows.size(); ++layer) {
    is_supported = is_supported && (windows[layer] > 0 ? changes[layer].empty() : changes[layer] == global);
  }
  if (!is_supported) {
    config.refuse("per_layer_config",
                  "Trainyard supports one head_dim and num_key_value_heads for all full_attention layers.");
  }
  return config.with(global);
}

AttentionPart read_gemma4_attention(const ModelConfig& config, Decoder& decoder) {
  AttentionPart attention = read_gemma_heads(config);
  attention.rope = read_rope(config, attention.head_dim, decoder);
  attention.scale = 1;
  attention.qk_norm = QkNorm::kPerHead;
  attention.normalizes_values = true;
  return attention;
}

/// Returns the sliding layers' attention, and then the global layers'.
std::pair<AttentionPart, AttentionPart> read_both_attentions(const ModelConfig& given,
                                                             const std::vector<std::int64_t>& windows,
                                                             Decoder& decoder) {
  given.require("rope_scaling", nullptr);
  const ModelConfig config =
      given.has("rope_parameters")
          ? given
          : given.with({{"rope_parameters",
                         {{"full_attention", {{"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}}}}}});
  AttentionPart global =
      read_gemma4_attention(with_rope_of(as_global(config, windows), "full_attention", {{"rope_theta", 1e6}}), decoder);
  global.values_from_keys = config.flag("attention_k_eq_v", false);
  return {read_gemma4_attention(with_rope_of(config, "sliding_attention", {{"rope_theta", 1e4}}), decoder), global};
}

/// Runs the experts beside the layer's MLP.
void add_experts(const ModelConfig& config, ResidualBranch& feed_forward) {
  for (const char* field : {"num_experts", "top_k_experts", "moe_intermediate_size"}) {
    if (!config.has(field)) config.refuse(field, "enable_moe_block needs it.");
  }
  const ExpertsPart experts{.router = "router",
                            .experts = "experts",
                            .num_experts = config.size("num_experts", 1),
                            .top_k = config.size("top_k_experts", 1),
                            .intermediate_size = config.size("moe_intermediate_size", 1),
                            .activation = Activation::kGeglu,
                            .experts_norm = "pre_feedforward_layernorm_2"};
  if (experts.top_k > experts.num_experts) config.refuse("top_k_experts", "It is more than the number of experts.");
  const SumPart sum{{{feed_forward.pre_norm, feed_forward.part, "post_feedforward_layernorm_1"},
                     {"", layer_part(experts), "post_feedforward_layernorm_2"}}};
  feed_forward = {"", layer_part(sum), feed_forward.post_norm};
}

Decoder read(const ModelConfig& given) {
  const ModelConfig config = with_gemma_defaults(
      given.with_defaults({{"vocab_size", 262144}, {"num_hidden_layers", 30}, {"sliding_window", 512}}));
  config.require("attn_logit_softcapping", nullptr);
  Decoder decoder = read_gemma_stem(config);
  decoder.norm = NormKind::kRms;
  decoder.layer_input_size =
      config.with_defaults({{"hidden_size_per_layer_input", 256}}).size("hidden_size_per_layer_input", 0, 0);
  if (decoder.layer_input_size > 0) config.require("vocab_size_per_layer_input", decoder.vocab_size);

  std::vector<std::int64_t> windows =
      read_windows(config, config.size("sliding_window", 512), [](std::int64_t layer) { return (layer + 1) % 6 != 0; });
  windows.back() = 0;
  const auto [sliding, global] = read_both_attentions(config, windows, decoder);
  const std::int64_t first_shared = std::ssize(windows) - config.size("num_kv_shared_layers", 0, 0);
  std::map<std::int64_t, std::size_t> last_with_window;
  for (std::int64_t index = 0; index < std::ssize(windows); ++index) {
    AttentionPart attention = windows[index] > 0 ? sliding : global;
    attention.window = windows[index];
    MlpPart mlp = read_gemma_mlp(config);
    if (index < first_shared) {
      last_with_window[attention.window] = index;
    } else {
      if (!last_with_window.contains(attention.window)) {
        config.refuse("num_kv_shared_layers", "A shared layer needs an earlier layer of its type that is not shared.");
      }
      attention.shared_from = last_with_window[attention.window];
      if (config.flag("use_double_wide_mlp", false)) mlp.intermediate_size *= 2;
    }
    DecoderLayer& layer = decoder.layers[index] = gemma_layer(attention, mlp);
    if (config.flag("enable_moe_block", false)) add_experts(config, layer.branches.back());
    if (decoder.layer_input_size > 0)
      layer.branches.push_back({"", layer_part(LayerInputPart()), "post_per_layer_input_norm"});
    layer.scalar = "layer_scalar";
  }
  return decoder;
}

}  // namespace

Family gemma4_family() {
  return {.model_type = "gemma4_text",
          .architectures = {"Gemma4ForCausalLM", "Gemma4TextModel"},
          .read = read,
          .reads_per_layer_config = true,
          .overflows_fp16 = true,
          .multimodal = {"gemma4", "Gemma4ForConditionalGeneration"},
          .gguf = {.architecture = "gemma4",
                   .layers = GgufLayers::kListedWindows,
                   .rope_factors = GgufRopeFactors::kGlobalLayers,
                   .softcaps = GgufSoftcaps::kLogits,
                   .reads_layer_inputs = true,
                   .unscaled_scores = true},
          .presets = {
              {"tiny-gemma4",
               R"({"hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 4, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "head_dim": 32, "sliding_window": 16, "global_head_dim": 64,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"],
        "num_kv_shared_layers": 2, "hidden_size_per_layer_input": 16, "final_logit_softcapping": 30.0})"},
              {"gemma4-e2b",
               R"({"vocab_size": 262144, "num_hidden_layers": 35, "hidden_size": 1536, "intermediate_size": 6144,
        "num_attention_heads": 8, "num_key_value_heads": 1, "max_position_embeddings": 131072, "head_dim": 256,
        "global_head_dim": 512, "final_logit_softcapping": 30.0, "sliding_window": 512,
        "hidden_size_per_layer_input": 256, "num_kv_shared_layers": 20, "use_double_wide_mlp": true,
        "layer_types": ["sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
        "full_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
        "full_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
        "full_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
        "full_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
        "full_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
        "full_attention", "sliding_attention", "sliding_attention", "sliding_attention", "sliding_attention",
        "full_attention"]})"},
              {"gemma4-e4b",
               R"({"vocab_size": 262144, "num_hidden_layers": 42, "hidden_size": 2560, "intermediate_size": 10240,
        "num_attention_heads": 8, "num_key_value_heads": 2, "max_position_embeddings": 131072, "head_dim": 256,
        "global_head_dim": 512, "final_logit_softcapping": 30.0, "sliding_window": 512,
        "hidden_size_per_layer_input": 256, "num_kv_shared_layers": 18})"},
              {"gemma4-26b-a4b",
               R"({"vocab_size": 262144, "num_hidden_layers": 30, "hidden_size": 2816, "intermediate_size": 2112,
        "num_attention_heads": 16, "num_key_value_heads": 8, "max_position_embeddings": 262144, "head_dim": 256,
        "global_head_dim": 512, "final_logit_softcapping": 30.0, "sliding_window": 1024,
        "hidden_size_per_layer_input": 0, "attention_k_eq_v": true, "num_global_key_value_heads": 2,
        "enable_moe_block": true, "num_experts": 128, "top_k_experts": 8, "moe_intermediate_size": 704})"},
          }};
}

}  // namespace trainyard
