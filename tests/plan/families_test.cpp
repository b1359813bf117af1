#include <QTest>

#include "model/families/families.h"
#include "model/parts/part.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::input_error_of;

namespace {

using Windows = std::vector<std::int64_t>;

Decoder decoder_of(const std::string& family, const std::string& fields) {
  Json config = {{"model_type", family}, {"num_hidden_layers", 3}};
  config.update(Json::parse("{" + fields + "}"));
  return read_decoder(ModelConfig("config.json", config));
}

const AttentionPart& attention_of(const DecoderLayer& layer) {
  return std::get<AttentionPart>(layer.branches.front().part->kind);
}

Windows windows(const char* family, const char* fields) {
  Windows all;
  for (const DecoderLayer& layer : decoder_of(family, fields).layers) all.push_back(attention_of(layer).window);
  return all;
}

}  // namespace

class FamiliesTest : public QObject {
  Q_OBJECT

 private slots:
  void slidingWindowsMatchTransformers() {
    QCOMPARE(windows("mistral", ""), (Windows{4096, 4096, 4096}));
    QCOMPARE(windows("mistral", R"("sliding_window": null)"), Windows(3));
    QCOMPARE(windows("qwen2", R"("sliding_window": 8, "max_window_layers": 1)"), Windows(3));
    QCOMPARE(windows("qwen2", R"("use_sliding_window": true, "sliding_window": 8)"), Windows(3));
    QCOMPARE(windows("qwen2", R"("use_sliding_window": true, "max_window_layers": 2)"), (Windows{0, 0, 4096}));
    QCOMPARE(windows("qwen3", R"("use_sliding_window": true, "sliding_window": 8, "max_window_layers": 0)"),
             (Windows{8, 8, 8}));
    QCOMPARE(windows("qwen3", R"("use_sliding_window": true, "sliding_window": 8, "max_window_layers": 0,
                 "layer_types": ["full_attention", "sliding_attention", "full_attention"])"),
             (Windows{0, 8, 0}));
  }

  void aNullFieldIsNotAnAbsentOne() {
    QCOMPARE(attention_of(decoder_of("mistral", "").layers[0]).num_kv_heads, 8);
    QCOMPARE(attention_of(decoder_of("mistral", R"("num_key_value_heads": null)").layers[0]).num_kv_heads, 32);
  }

  void aSizeMayBeAnIntegralFloat() {
    QCOMPARE(windows("mistral", R"("sliding_window": 512.0)")[0], 512);
    VERIFY_CONTAINS(input_error_of([] { decoder_of("mistral", R"("sliding_window": 512.5)"); }), "a whole number");
  }

  void ropeSettingsMayBeKeyedByLayerType() {
    const Decoder keyed = decoder_of("qwen3", R"("rope_parameters": {
        "full_attention": {"rope_type": "default", "rope_theta": 500000},
        "sliding_attention": {"rope_theta": 500000.0, "rope_type": "default"}})");
    QCOMPARE(keyed.ropes[0].theta, 500000);
    QCOMPARE(keyed.ropes[0].inv_freq, decoder_of("qwen3", R"("rope_theta": 5e5)").ropes[0].inv_freq);
  }

  void dynamicScalingLimitsTheLength() {
    QCOMPARE(decoder_of("llama", R"("rope_scaling": {"type": "dynamic", "factor": 2})").limiting_field, "rope_scaling");
    QCOMPARE(decoder_of("llama", R"("rope_scaling": {"type": "linear", "factor": 2})").limiting_field, "");
  }

  void theBalanceLossIsOnWhenTransformersAddsIt() {
    QCOMPARE(decoder_of("mixtral", R"("router_aux_loss_coef": 0.02)").balance_loss, 0);
    QCOMPARE(decoder_of("mixtral", R"("router_aux_loss_coef": 0.02, "output_router_logits": true)").balance_loss, 0.02);
  }

  void unsupportedFieldsAreRejectedByName() {
    const std::vector<std::array<const char*, 3>> cases = {
        {"mamba", "", "model_type is"},
        {"qwen2_moe", "", "model_type is"},
        {"qwen2", R"("architectures": ["Qwen2ForRewardModel"])", "architectures is"},
        {"qwen2", R"("use_mrope": true)", "use_mrope is"},
        {"qwen2", R"("rope_scaling": {"type": "default", "mrope_section": [16, 24, 24]})", "mrope_section is"},
        {"qwen2", R"("rope_scaling": {"type": "yarn"}, "rope_parameters": {"rope_theta": 1e6})", "another rope_theta"},
        {"qwen2", R"("layer_types": ["full_attention"])", "layer_types is"},
        {"qwen3", R"("layer_types": ["full_attention", "linear_attention", "full_attention"])", "not linear_attention"},
        {"qwen3", R"("layer_types": ["full_attention", "sliding_attention", "full_attention"])", "no sliding_window"},
        {"qwen3", R"("is_causal": false)", "is_causal is"},
        {"llama", R"("sliding_window": 64)", "sliding_window is"},
        {"llama", R"("rope_interleaved": true)", "rope_interleaved is"},
        {"llama", R"("rope_scaling": {"type": "linear"})", "needs a factor"},
        {"llama", R"("rope_theta": 0)", "rope_theta is"},
        {"mistral", R"("sliding_window": 0)", "sliding_window is"},
        {"mistral", R"("attention_bias": true)", "attention_bias is"},
        {"llama", R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is"},
        {"llama", R"("num_hidden_layers": 1000000)", "num_hidden_layers is"},
        {"gemma2", R"("hidden_activation": "relu")", "hidden_activation is"},
        {"gemma3_text", R"("use_bidirectional_attention": true)", "use_bidirectional_attention is"},
        {"gemma3_text", R"("attn_logit_softcapping": 50)", "attn_logit_softcapping is"},
        {"gemma3", R"("text_config": {"model_type": "llama"})", "model_type is"},
        {"gemma4_text", R"("num_kv_shared_layers": 1)", "num_kv_shared_layers is"},
        {"gemma4_text", R"("per_layer_config": {"0": {"intermediate_size": 8}})", "per_layer_config is"},
        {"gemma4_text", R"("enable_moe_block": true)", "num_experts is"},
        {"qwen3_5_text", R"("linear_num_key_heads": 5)", "linear_num_key_heads is"},
        {"qwen3_5_text", R"("attn_output_gate": false)", "attn_output_gate is"},
        {"qwen3_moe", R"("num_experts": 4)", "num_experts_per_tok is"},
        {"qwen3_moe", R"("quantization_config": {"quant_method": "mxfp4"})", "quantization_config is"},
        {"gpt_oss", R"("quantization_config": {"quant_method": "gptq"})", "quantization_config is"},
        {"mixtral", R"("router_jitter_noise": 0.01)", "router_jitter_noise is"},
        {"granite", R"("logits_scaling": 0)", "logits_scaling is"},
        {"phi3", R"("rope_scaling": {"type": "longrope", "short_factor": [1], "long_factor": [1]})", "long_factor is"},
        {"smollm3", R"("no_rope_layers": [1])", "no_rope_layers is"},
        {"qwen", R"("rotary_pct": 0.5)", "rotary_pct is"},
        {"qwen", R"("no_bias": false)", "no_bias is"},
        {"qwen", R"("kv_channels": 64)", "kv_channels is"},
        {"qwen", R"("visual": {"layers": 48})", "visual is"},
    };
    for (const auto& each : cases) VERIFY_CONTAINS(input_error_of([&] { decoder_of(each[0], each[1]); }), each[2]);
  }
};

TRAINYARD_TEST(FamiliesTest)

#include "families_test.moc"
