#include "export/gguf/architecture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "model/parts/part.h"

namespace trainyard::gguf {
namespace {

[[noreturn]] void refuse(const std::string& what) {
  throw InputError(fmt::format("llama.cpp cannot run {}. Use --format hf.", what));
}

const AttentionPart& attention_of(const Decoder& decoder) {
  return std::get<AttentionPart>(decoder.layers[0].branches[0].part->kind);
}
const MlpPart& mlp_of(const Decoder& decoder) { return std::get<MlpPart>(decoder.layers[0].branches[1].part->kind); }

/// llama.cpp's YaRN always uses beta_fast = 32 and beta_slow = 1.
double yarn_unscaled_fraction(const Decoder& decoder, double pair) {
  const RopeSettings& rope = decoder.ropes.front();
  const auto dim = static_cast<double>(attention_of(decoder).head_dim);
  const auto pair_with_rotations = [&](double rotations) {
    return dim * std::log(static_cast<double>(rope.original_max_positions) / (2 * std::numbers::pi * rotations)) /
           (2 * std::log(rope.theta));
  };
  const double first = std::max(std::floor(pair_with_rotations(32)), 0.0);
  const double last = std::min(std::ceil(pair_with_rotations(1)), dim - 1);
  return 1 - std::clamp((pair - first) / std::max(last - first, 0.001), 0.0, 1.0);
}

/// Returns the ratios of the RoPE frequencies that llama.cpp derives to the model's own. Empty if they are equal.
std::vector<float> frequency_divisors(const Decoder& decoder) {
  if (decoder.ropes.empty()) return {};
  const RopeSettings& rope = decoder.ropes.front();
  std::vector<float> divisors;
  for (const float wanted : rope.inv_freq) {
    const auto pair = static_cast<double>(divisors.size());
    double unscaled = rope.type == RopeType::kLinear ? 0 : 1;
    if (rope.type == RopeType::kYarn) unscaled = yarn_unscaled_fraction(decoder, pair);
    const double base = std::pow(rope.theta, -2 * pair / static_cast<double>(attention_of(decoder).head_dim));
    divisors.push_back(static_cast<float>(base * (unscaled + (1 - unscaled) / rope.factor) / wanted));
  }
  if (std::ranges::all_of(divisors, [](float divisor) { return std::abs(divisor - 1) < 1e-5; })) divisors.clear();
  return divisors;
}

/// Chooses by what the model computes, not by its family's name. Only `llama` reads rope_freqs.weight.
std::string choose_architecture(const Decoder& decoder, bool needs_divisors) {
  if (decoder.ropes.empty()) return "gpt2";
  if (attention_of(decoder).qk_norm != QkNorm::kNone) {
    if (needs_divisors) refuse("Qwen 3 with these RoPE settings");
    if (attention_of(decoder).qkv_bias) refuse("Qwen 3 with attention_bias");
    return "qwen3";
  }
  const bool fits_qwen2 = attention_of(decoder).qkv_bias && !attention_of(decoder).o_bias && !mlp_of(decoder).bias &&
                          attention_of(decoder).num_heads * attention_of(decoder).head_dim == decoder.hidden_size &&
                          !needs_divisors;
  return fits_qwen2 ? "qwen2" : "llama";
}

/// None of these architectures has a sliding window, so the export is exact only up to the window's length.
std::int64_t context_length(const Decoder& decoder, std::vector<std::string>& notices) {
  std::int64_t length = decoder.max_positions;
  for (const DecoderLayer& layer : decoder.layers) {
    const std::int64_t window = std::get<AttentionPart>(layer.branches[0].part->kind).window;
    if (window > 0) length = std::min(length, window);
  }
  if (length < decoder.max_positions) {
    notices.push_back(
        fmt::format("llama.cpp has no sliding window for this model, so the file's context length is set to the "
                    "window, {} tokens. Beyond that, outputs differ from the checkpoint's.",
                    length));
  }
  return length;
}

void set_rope_fields(const Decoder& decoder, const std::string& prefix, Header& header) {
  const RopeSettings& rope = decoder.ropes.front();
  header.set_size(prefix + "dimension_count", attention_of(decoder).head_dim);
  header.set_number(prefix + "freq_base", rope.theta);
  if (rope.type != RopeType::kLinear && rope.type != RopeType::kYarn) return;
  header.set_text(prefix + "scaling.type", rope.type == RopeType::kYarn ? "yarn" : "linear");
  header.set_number(prefix + "scaling.factor", rope.factor);
  if (rope.type != RopeType::kYarn) return;
  header.set_size(prefix + "scaling.original_context_length", rope.original_max_positions);
  // This multiplies the usual scale, which llama.cpp applies by itself.
  header.set_number(prefix + "scaling.attn_factor", rope.scale / (1 + 0.1 * std::log(std::max(rope.factor, 1.0))));
}

void set_fields(const Decoder& decoder, const std::string& architecture, Header& header,
                std::vector<std::string>& notices) {
  const std::string prefix = architecture + ".";
  header.set_text("general.architecture", architecture);
  header.set_size(prefix + "vocab_size", decoder.vocab_size);
  header.set_size(prefix + "context_length", context_length(decoder, notices));
  header.set_size(prefix + "embedding_length", decoder.hidden_size);
  header.set_size(prefix + "block_count", std::ssize(decoder.layers));
  header.set_size(prefix + "feed_forward_length", mlp_of(decoder).intermediate_size);
  header.set_size(prefix + "attention.head_count", attention_of(decoder).num_heads);
  header.set_size(prefix + "attention.head_count_kv", attention_of(decoder).num_kv_heads);
  header.set_size(prefix + "attention.key_length", attention_of(decoder).head_dim);
  header.set_size(prefix + "attention.value_length", attention_of(decoder).head_dim);
  const char* epsilon = decoder.norm == NormKind::kRms ? "layer_norm_rms_epsilon" : "layer_norm_epsilon";
  header.set_number(prefix + "attention." + epsilon, decoder.norm_eps);
  if (!decoder.ropes.empty()) set_rope_fields(decoder, prefix + "rope.", header);
  if (mlp_of(decoder).activation == Activation::kGelu) {
    notices.emplace_back(
        "llama.cpp uses the tanh approximation of GELU and this model uses the exact GELU, so their logits differ "
        "slightly.");
  }
}

class TensorMapper {
 public:
  TensorMapper(const DecoderSpec& net, const std::string& architecture) : net_(net), architecture_(architecture) {}

  std::vector<TensorMapping> map_all() && {
    mapped_.push_back({.tensor = net_.embed_tokens, .name = "token_embd.weight"});
    if (net_.embed_positions)
      mapped_.push_back({.tensor = *net_.embed_positions, .name = "position_embd.weight", .stays_fp32 = true});
    for (std::size_t i = 0; i < net_.layers.size(); ++i) map_layer(net_.layers[i], fmt::format("blk.{}.", i));
    map_norm(net_.final_norm, "output_norm");
    // Without a head tensor, llama.cpp ties the head to the embedding.
    if (net_.head != net_.embed_tokens) mapped_.push_back({.tensor = net_.head, .name = "output.weight"});
    return std::move(mapped_);
  }

 private:
  void map_norm(const NormSpec& norm, const std::string& name) {
    mapped_.push_back({.tensor = norm.weight, .name = name + ".weight", .stays_fp32 = true});
    if (norm.bias) mapped_.push_back({.tensor = *norm.bias, .name = name + ".bias", .stays_fp32 = true});
  }

  void map_linear(const LinearSpec& linear, std::size_t part, const std::string& name, std::int64_t heads = 0) {
    mapped_.push_back({linear.weights[part], name + ".weight", net_.decoder.transposed, heads});
    if (!linear.biases.empty()) mapped_.push_back({linear.biases[part], name + ".bias", false, heads, true});
  }

  void map_layer(const LayerSpec& layer, const std::string& prefix) {
    const auto& attention = std::get<AttentionSpec>(layer.branches[0].part->kind);
    const auto& mlp = std::get<MlpSpec>(layer.branches[1].part->kind);
    map_norm(*layer.branches[0].pre_norm, prefix + "attn_norm");
    if (attention.qkv_proj.weights.size() == 1) {
      map_linear(attention.qkv_proj, 0, prefix + "attn_qkv");
    } else {
      const bool interleaves = architecture_ == "llama";
      map_linear(attention.qkv_proj, 0, prefix + "attn_q", interleaves ? attention_of(net_.decoder).num_heads : 0);
      map_linear(attention.qkv_proj, 1, prefix + "attn_k", interleaves ? attention_of(net_.decoder).num_kv_heads : 0);
      map_linear(attention.qkv_proj, 2, prefix + "attn_v");
    }
    if (attention.q_norm) map_norm(*attention.q_norm, prefix + "attn_q_norm");
    if (attention.k_norm) map_norm(*attention.k_norm, prefix + "attn_k_norm");
    map_linear(attention.o_proj, 0, prefix + "attn_output");
    map_norm(*layer.branches[1].pre_norm, prefix + "ffn_norm");
    const bool gated = mlp_of(net_.decoder).activation == Activation::kSwiglu;
    if (gated) map_linear(mlp.up_proj, 0, prefix + "ffn_gate");
    map_linear(mlp.up_proj, gated ? 1 : 0, prefix + "ffn_up");
    map_linear(mlp.down_proj, 0, prefix + "ffn_down");
  }

  const DecoderSpec& net_;
  const std::string& architecture_;
  std::vector<TensorMapping> mapped_;
};

}  // namespace

Layout describe_architecture(const ModelSpec& spec, Header& header, std::vector<std::string>& notices) {
  const auto* net = std::get_if<DecoderSpec>(&spec.net);
  if (net == nullptr) refuse("an image model");
  std::vector<float> divisors = frequency_divisors(net->decoder);
  const std::string architecture = choose_architecture(net->decoder, !divisors.empty());
  set_fields(net->decoder, architecture, header, notices);
  return {TensorMapper(*net, architecture).map_all(), std::move(divisors)};
}

}  // namespace trainyard::gguf
