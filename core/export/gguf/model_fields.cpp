#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "export/gguf/description.h"

// The metadata fields of a model's sizes and of each kind of part, other than RoPE's.

namespace trainyard::gguf {
namespace {

// Built into llama.cpp.
constexpr std::int64_t kMaxLayers = 512;
constexpr std::int64_t kMaxExperts = 512;
constexpr ClampedSwiglu kClampedSwiglu{.alpha = 1.702, .limit = 7};

/// Sets one number if all layers have the same, and otherwise a list.
void set_per_layer(Description& file, std::string_view field,
                   const std::function<std::int64_t(const LayerSpec&)>& size_of) {
  std::vector<std::int32_t> sizes;
  sizes.reserve(file.net.layers.size());
  for (const LayerSpec& layer : file.net.layers) sizes.push_back(static_cast<std::int32_t>(size_of(layer)));
  if (std::ranges::count(sizes, sizes.front()) == std::ssize(sizes)) {
    file.layout.header.set_size(file.key(field), sizes.front());
  } else {
    file.layout.header.set_list(file.key(field), sizes);
  }
}

std::int64_t window_of(const LayerSpec& layer) {
  const auto* attention = first_part<AttentionSpec>(layer);
  return attention == nullptr ? 0 : attention->part.window;
}

/// Returns the period p for which every pth layer is not `marked`, and all others are.
std::int64_t period_of(const Description& file, const std::function<bool(const LayerSpec&)>& marked) {
  const std::vector<LayerSpec>& layers = file.net.layers;
  const std::int64_t period = std::ranges::find_if_not(layers, marked) - layers.begin() + 1;
  for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
    if (marked(layers[layer]) == ((layer + 1) % period == 0)) {
      file.refuse("layer_types that does not have full_attention at every nth layer");
    }
  }
  return period;
}

/// Without a sliding window in llama.cpp, the export is exact only up to the window's length.
std::int64_t context_length(Description& file) {
  std::int64_t length = file.decoder.max_positions;
  if (file.sliding_attention() != nullptr) return length;
  for (const LayerSpec& layer : file.net.layers) {
    if (window_of(layer) > 0) length = std::min(length, window_of(layer));
  }
  if (length < file.decoder.max_positions) {
    file.layout.notices.push_back(
        fmt::format("llama.cpp has no sliding window for this model, so the file's context length is set to the "
                    "window, {} tokens. Beyond that, outputs differ from the checkpoint's.",
                    length));
  }
  return length;
}

void set_sizes(Description& file) {
  const Decoder& decoder = file.decoder;
  Header& header = file.layout.header;
  if (std::ssize(decoder.layers) > kMaxLayers) file.refuse(fmt::format("num_hidden_layers above {}", kMaxLayers));
  header.set_size(file.key("vocab_size"), decoder.vocab_size);
  header.set_size(file.key("context_length"), context_length(file));
  header.set_size(file.key("embedding_length"), decoder.hidden_size);
  header.set_size(file.key("block_count"), std::ssize(decoder.layers));
  set_per_layer(file, "feed_forward_length", [](const LayerSpec& layer) {
    const auto* mlp = first_part<MlpSpec>(layer);
    return mlp != nullptr ? mlp->part.intermediate_size : first_part<ExpertsSpec>(layer)->part.intermediate_size;
  });
}

void set_heads(Description& file) {
  const AttentionPart& global = file.global_attention();
  Header& header = file.layout.header;
  if (file.naming.heads_fill_hidden_size && global.num_heads * global.head_dim != file.decoder.hidden_size) {
    file.refuse("a head_dim other than hidden_size / num_attention_heads");
  }
  header.set_size(file.key("attention.head_count"), global.num_heads);
  set_per_layer(file, "attention.head_count_kv", [&](const LayerSpec& layer) {
    const auto* attention = first_part<AttentionSpec>(layer);
    return (attention == nullptr ? global : attention->part).num_kv_heads;
  });
  header.set_size(file.key("attention.key_length"), global.head_dim);
  header.set_size(file.key("attention.value_length"), global.head_dim);
}

void set_windows(Description& file) {
  const GgufLayers layers = file.naming.layers;
  const AttentionPart* sliding = file.sliding_attention();
  if (sliding == nullptr) {
    if (layers == GgufLayers::kPeriodicWindows || layers == GgufLayers::kListedWindows) {
      file.refuse("no sliding_window, or no sliding_attention in layer_types");
    }
    return;
  }
  Header& header = file.layout.header;
  header.set_size(file.key("attention.sliding_window"), sliding->window);
  const std::string pattern = file.key("attention.sliding_window_pattern");
  const auto slides = [](const LayerSpec& layer) { return window_of(layer) > 0; };
  if (layers != GgufLayers::kListedWindows) {
    header.set_size(pattern, period_of(file, slides));
    return;
  }
  std::vector<bool> listed;
  std::ranges::transform(file.net.layers, std::back_inserter(listed), slides);
  header.set_flags(pattern, listed);
  header.set_size(file.key("attention.key_length_swa"), sliding->head_dim);
  header.set_size(file.key("attention.value_length_swa"), sliding->head_dim);
}

void set_softcaps(Description& file) {
  const GgufSoftcaps softcaps = file.naming.softcaps;
  const double of_scores = file.global_attention().softcap;
  const double of_logits = file.decoder.logit_softcap;
  if (softcaps == GgufSoftcaps::kNeedsBoth) {
    if (of_scores == 0) file.refuse("no attn_logit_softcapping");
    if (of_logits == 0) file.refuse("no final_logit_softcapping");
    file.layout.header.set_number(file.key("attn_logit_softcapping"), of_scores);
  } else if (of_scores != 0) {
    file.refuse("attn_logit_softcapping");
  }
  if (softcaps != GgufSoftcaps::kNone) {
    // Also if it is 0, since llama.cpp's default is not.
    file.layout.header.set_number(file.key("final_logit_softcapping"), of_logits);
  } else if (of_logits != 0) {
    file.refuse("final_logit_softcapping");
  }
}

void set_multipliers(Description& file) {
  const Decoder& decoder = file.decoder;
  const double residual = file.net.layers.front().branches.front().scale;
  if (!file.naming.reads_multipliers) {
    // Gemma's architectures have its embedding scale built in.
    if (residual != 1 || decoder.logit_scale != 1 ||
        (decoder.embedding_scale != 1 && !decoder.rounds_embedding_scale)) {
      file.refuse("multipliers of the embedding, the residual branches or the logits");
    }
    return;
  }
  // llama.cpp reads 0 as no multiplier.
  if (residual == 0 || decoder.embedding_scale == 0) file.refuse("a residual_multiplier or embedding_multiplier of 0");
  Header& header = file.layout.header;
  header.set_number(file.key("embedding_scale"), decoder.embedding_scale);
  header.set_number(file.key("residual_scale"), residual);
  header.set_number(file.key("attention.scale"), own_score_scale(file.global_attention()));
  header.set_number(file.key("logit_scale"), 1 / decoder.logit_scale);
}

void set_experts(Description& file) {
  const std::vector<const ExpertsSpec*> all = parts_of<ExpertsSpec>(file.model);
  if (all.empty() && !file.naming.needs_experts) return;
  if (all.size() != file.net.layers.size()) {
    file.refuse("layers without experts, from mlp_only_layers or decoder_sparse_step");
  }
  const ExpertsPart& part = all.front()->part;
  if (part.num_experts > kMaxExperts) file.refuse(fmt::format("more than {} experts", kMaxExperts));
  if (!part.renormalizes) file.refuse("norm_topk_prob false");
  if (part.clamped && part.clamped->limit != kClampedSwiglu.limit) {
    file.refuse(fmt::format("a swiglu_limit other than {}", kClampedSwiglu.limit));
  }
  if (part.clamped && part.clamped->alpha != kClampedSwiglu.alpha) {
    file.refuse(fmt::format("a swiglu_alpha other than {}", kClampedSwiglu.alpha));
  }
  Header& header = file.layout.header;
  header.set_size(file.key("expert_count"), part.num_experts);
  header.set_size(file.key("expert_used_count"), part.top_k);
  header.set_size(file.key("expert_feed_forward_length"), part.intermediate_size);
  if (part.shared) header.set_size(file.key("expert_shared_feed_forward_length"), part.shared->intermediate_size);
}

void set_delta_rule(Description& file) {
  if (file.naming.layers != GgufLayers::kPeriodicDeltaRule) return;
  const std::vector<const DeltaRuleSpec*> all = parts_of<DeltaRuleSpec>(file.model);
  if (all.empty()) file.refuse("no linear_attention in layer_types");
  const DeltaRulePart& part = all.front()->part;
  if (part.key_dim != part.value_dim) file.refuse("a linear_key_head_dim other than its linear_value_head_dim");
  Header& header = file.layout.header;
  header.set_size(file.key("full_attention_interval"),
                  period_of(file, [](const LayerSpec& layer) { return first_part<DeltaRuleSpec>(layer) != nullptr; }));
  header.set_size(file.key("ssm.conv_kernel"), part.conv_width);
  header.set_size(file.key("ssm.state_size"), part.key_dim);
  header.set_size(file.key("ssm.group_count"), part.num_key_heads);
  header.set_size(file.key("ssm.time_step_rank"), part.num_value_heads);
  header.set_size(file.key("ssm.inner_size"), part.value_size());
}

void set_carried_values(Description& file) {
  if (!file.naming.reads_layer_inputs) {
    if (!file.net.carried.empty()) file.refuse("per-layer inputs, or layers that share their keys and values");
    return;
  }
  const std::vector<const AttentionSpec*> all = parts_of<AttentionSpec>(file.model);
  const auto shares = [](const AttentionSpec* each) { return each->part.shared_from.has_value(); };
  const std::int64_t first_shared = std::ranges::find_if(all, shares) - all.begin();
  for (std::int64_t layer = first_shared; layer < std::ssize(all); ++layer) {
    const AttentionPart& part = all[layer]->part;
    // llama.cpp always takes them from the last layer that has its own, or for a sliding layer from the one before.
    if (part.shared_from != static_cast<std::size_t>(first_shared - (part.window > 0 ? 2 : 1))) {
      file.refuse("num_kv_shared_layers that do not follow a sliding_attention and then a full_attention layer");
    }
  }
  file.layout.header.set_size(file.key("attention.shared_kv_layers"), std::ssize(all) - first_shared);
  file.layout.header.set_size(file.key("embedding_length_per_layer_input"), file.decoder.layer_input_size);
}

}  // namespace

void set_model_fields(Description& file) {
  file.layout.header.set_text("general.architecture", file.naming.architecture);
  set_sizes(file);
  set_heads(file);
  const bool is_layer_norm = file.decoder.norm == NormKind::kLayer;
  file.layout.header.set_number(
      file.key(is_layer_norm ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon"),
      file.decoder.norm_eps);
  set_windows(file);
  set_softcaps(file);
  set_multipliers(file);
  set_experts(file);
  set_delta_rule(file);
  set_carried_values(file);
  const auto has_exact_gelu = [](const MlpSpec* mlp) { return mlp->part.activation == Activation::kGelu; };
  if (std::ranges::any_of(parts_of<MlpSpec>(file.model), has_exact_gelu)) {
    file.layout.notices.emplace_back(
        "llama.cpp uses the tanh approximation of GELU and this model uses the exact GELU, so their logits differ "
        "slightly.");
  }
}

}  // namespace trainyard::gguf
