#include "export/gguf/architecture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace trainyard::gguf {
namespace {

[[noreturn]] void refuse(const std::string& what) {
  throw InputError(fmt::format("llama.cpp cannot run {}. Use --format hf.", what));
}

/// llama.cpp's YaRN always blends between the pairs that turn 32 times and once within the original positions.
double share_kept_by_yarn(const Decoder& decoder, double pair) {
  const Rotary& rotary = decoder.rotary;
  const auto width = static_cast<double>(decoder.head_width);
  const auto pair_that_turns = [&](double turns) {
    return width * std::log(static_cast<double>(rotary.original_positions) / (2 * std::numbers::pi * turns)) /
           (2 * std::log(rotary.theta));
  };
  const double first = std::max(std::floor(pair_that_turns(32)), 0.0);
  const double last = std::min(std::ceil(pair_that_turns(1)), width - 1);
  return 1 - std::clamp((pair - first) / std::max(last - first, 0.001), 0.0, 1.0);
}

/// Between the frequencies that llama.cpp derives from the rotary fields and the model's own. Empty if they are equal.
std::vector<float> frequency_divisors(const Decoder& decoder) {
  const Rotary& rotary = decoder.rotary;
  std::vector<float> divisors;
  for (const float wanted : decoder.rotary_frequencies) {
    const auto pair = static_cast<double>(divisors.size());
    double kept = rotary.type == RotaryType::kLinear ? 0 : 1;
    if (rotary.type == RotaryType::kYarn) kept = share_kept_by_yarn(decoder, pair);
    const double plain = std::pow(rotary.theta, -2 * pair / static_cast<double>(decoder.head_width));
    divisors.push_back(static_cast<float>(plain * (kept + (1 - kept) / rotary.factor) / wanted));
  }
  if (std::ranges::all_of(divisors, [](float divisor) { return std::abs(divisor - 1) < 1e-5; })) divisors.clear();
  return divisors;
}

/// Goes by what the model computes and not by its family's name. Only `llama` takes rope_freqs.weight.
std::string choose_architecture(const Decoder& decoder, bool needs_divisors) {
  if (decoder.rotary_frequencies.empty()) return "gpt2";
  if (!decoder.names.query_norm.empty()) {
    if (needs_divisors) refuse("Qwen 3 with these rotary settings");
    if (decoder.attention_bias) refuse("Qwen 3 with attention_bias");
    return "qwen3";
  }
  const bool suits_qwen2 = decoder.attention_bias && !decoder.attention_out_bias && !decoder.mlp_bias &&
                           decoder.heads * decoder.head_width == decoder.width && !needs_divisors;
  return suits_qwen2 ? "qwen2" : "llama";
}

/// None of these architectures slides a window, so the model is exact only as long as the window covers everything.
std::int64_t context_length(const Decoder& decoder, std::vector<std::string>& notices) {
  std::int64_t length = decoder.max_positions;
  for (const std::int64_t window : decoder.windows) {
    if (window > 0) length = std::min(length, window);
  }
  if (length < decoder.max_positions) {
    notices.push_back(
        fmt::format("llama.cpp has no sliding window for this model, so the file gives the window, {} "
                    "tokens, as its context length. Past that, answers differ from the checkpoint's.",
                    length));
  }
  return length;
}

void set_rotary_fields(const Decoder& decoder, const std::string& prefix, Header& header) {
  const Rotary& rotary = decoder.rotary;
  header.set_size(prefix + "dimension_count", decoder.head_width);
  header.set_number(prefix + "freq_base", rotary.theta);
  if (rotary.type != RotaryType::kLinear && rotary.type != RotaryType::kYarn) return;
  header.set_text(prefix + "scaling.type", rotary.type == RotaryType::kYarn ? "yarn" : "linear");
  header.set_number(prefix + "scaling.factor", rotary.factor);
  if (rotary.type != RotaryType::kYarn) return;
  header.set_size(prefix + "scaling.original_context_length", rotary.original_positions);
  // This multiplies the usual scale, which llama.cpp applies by itself.
  header.set_number(prefix + "scaling.attn_factor", rotary.scale / (1 + 0.1 * std::log(std::max(rotary.factor, 1.0))));
}

void set_fields(const Decoder& decoder, const std::string& architecture, Header& header,
                std::vector<std::string>& notices) {
  const std::string prefix = architecture + ".";
  header.set_text("general.architecture", architecture);
  header.set_size(prefix + "vocab_size", decoder.vocabulary);
  header.set_size(prefix + "context_length", context_length(decoder, notices));
  header.set_size(prefix + "embedding_length", decoder.width);
  header.set_size(prefix + "block_count", decoder.layers);
  header.set_size(prefix + "feed_forward_length", decoder.mlp_width);
  header.set_size(prefix + "attention.head_count", decoder.heads);
  header.set_size(prefix + "attention.head_count_kv", decoder.kv_heads);
  header.set_size(prefix + "attention.key_length", decoder.head_width);
  header.set_size(prefix + "attention.value_length", decoder.head_width);
  const char* epsilon = decoder.norm == NormKind::kRms ? "layer_norm_rms_epsilon" : "layer_norm_epsilon";
  header.set_number(prefix + "attention." + epsilon, decoder.norm_eps);
  if (!decoder.rotary_frequencies.empty()) set_rotary_fields(decoder, prefix + "rope.", header);
  if (decoder.activation == Activation::kGelu) {
    notices.emplace_back(
        "llama.cpp computes GELU by its tanh approximation, and this model exactly, so their logits "
        "differ a little.");
  }
}

class Placer {
 public:
  Placer(const DecoderSpec& net, const std::string& architecture) : net_(net), architecture_(architecture) {}

  std::vector<Placement> place_all() && {
    placed_.push_back({.tensor = net_.tokens, .name = "token_embd.weight"});
    if (net_.positions)
      placed_.push_back({.tensor = *net_.positions, .name = "position_embd.weight", .stays_fp32 = true});
    for (std::size_t i = 0; i < net_.layers.size(); ++i) place_layer(net_.layers[i], fmt::format("blk.{}.", i));
    place_norm(net_.final_norm, "output_norm");
    // Without a head, llama.cpp takes the embedding.
    if (net_.head != net_.tokens) placed_.push_back({.tensor = net_.head, .name = "output.weight"});
    return std::move(placed_);
  }

 private:
  void place_norm(const NormSpec& norm, const std::string& name) {
    placed_.push_back({.tensor = norm.weight, .name = name + ".weight", .stays_fp32 = true});
    if (norm.bias) placed_.push_back({.tensor = *norm.bias, .name = name + ".bias", .stays_fp32 = true});
  }

  void place_linear(const LinearSpec& linear, std::size_t part, const std::string& name, std::int64_t heads = 0) {
    placed_.push_back({linear.weights[part], name + ".weight", net_.decoder.transposed, heads});
    if (!linear.biases.empty()) placed_.push_back({linear.biases[part], name + ".bias", false, heads, true});
  }

  void place_layer(const LayerSpec& layer, const std::string& prefix) {
    place_norm(layer.attention_norm, prefix + "attn_norm");
    if (layer.attention_in.weights.size() == 1) {
      place_linear(layer.attention_in, 0, prefix + "attn_qkv");
    } else {
      const bool interleaves = architecture_ == "llama";
      place_linear(layer.attention_in, 0, prefix + "attn_q", interleaves ? net_.decoder.heads : 0);
      place_linear(layer.attention_in, 1, prefix + "attn_k", interleaves ? net_.decoder.kv_heads : 0);
      place_linear(layer.attention_in, 2, prefix + "attn_v");
    }
    if (layer.query_norm) place_norm(*layer.query_norm, prefix + "attn_q_norm");
    if (layer.key_norm) place_norm(*layer.key_norm, prefix + "attn_k_norm");
    place_linear(layer.attention_out, 0, prefix + "attn_output");
    place_norm(layer.mlp_norm, prefix + "ffn_norm");
    const bool gated = net_.decoder.activation == Activation::kSwiglu;
    if (gated) place_linear(layer.mlp_in, 0, prefix + "ffn_gate");
    place_linear(layer.mlp_in, gated ? 1 : 0, prefix + "ffn_up");
    place_linear(layer.mlp_out, 0, prefix + "ffn_down");
  }

  const DecoderSpec& net_;
  const std::string& architecture_;
  std::vector<Placement> placed_;
};

}  // namespace

Layout describe_architecture(const ModelSpec& spec, Header& header, std::vector<std::string>& notices) {
  const auto* net = std::get_if<DecoderSpec>(&spec.net);
  if (net == nullptr) refuse("an image model");
  std::vector<float> divisors = frequency_divisors(net->decoder);
  const std::string architecture = choose_architecture(net->decoder, !divisors.empty());
  set_fields(net->decoder, architecture, header, notices);
  return {Placer(*net, architecture).place_all(), std::move(divisors)};
}

}  // namespace trainyard::gguf
