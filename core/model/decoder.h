#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

enum class NormKind : std::uint8_t { kRms, kLayer };
enum class Activation : std::uint8_t { kSwiglu, kGelu, kGeluTanh };

/// A family's module names in transformers. The modules in one list are fused into one matmul.
struct DecoderNames {
  std::string body;  ///< The prefix of everything but the head. Files saved from a model without a head omit it.
  std::string embed_tokens;
  std::string embed_positions;  ///< Empty for a model with RoPE.
  std::string layers;
  std::string attn_norm;
  std::vector<std::string> qkv_proj;
  std::string q_norm;  ///< Empty, as is k_norm, for a model without QK norm.
  std::string k_norm;
  std::string o_proj;
  std::string mlp_norm;
  std::vector<std::string> up_proj;  ///< With SwiGLU: gate, then up.
  std::string down_proj;
  std::string final_norm;
  std::string head = "lm_head";
};

enum class RopeType : std::uint8_t { kDefault, kLinear, kLlama3, kYarn };

/// The RoPE parameters behind Decoder::rope_inv_freq, in one form for all versions of config.json.
struct RopeSettings {
  RopeType type = RopeType::kDefault;
  double theta = 10000;
  double factor = 1;
  std::int64_t original_max_positions = 0;  ///< For llama3 and yarn.
  double scale = 1;                         ///< Multiplies cos and sin. It differs from 1 only for yarn.
};

/// The hyperparameters of a pre-norm transformer decoder. Every decoder family is an instance of it.
struct Decoder {
  DecoderNames names;
  std::int64_t vocab_size = 0;
  std::int64_t hidden_size = 0;
  std::int64_t num_layers = 0;
  std::int64_t num_heads = 0;
  std::int64_t num_kv_heads = 0;  ///< Fewer than num_heads with GQA.
  std::int64_t head_dim = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t max_positions = 0;
  /// The config field, if any, that changes the computation past max_positions. No sample may then be longer.
  std::string limiting_field;
  /// Each layer's sliding window in tokens, including the query's own; 0 for full attention. Empty if no layer has one.
  std::vector<std::int64_t> sliding_windows;

  NormKind norm = NormKind::kRms;
  double norm_eps = 0;
  Activation activation = Activation::kSwiglu;
  std::vector<float> rope_inv_freq;  ///< head_dim / 2 values. Empty with learned position embeddings.
  RopeSettings rope;
  bool attention_bias = false;  ///< On qkv_proj.
  bool o_proj_bias = false;
  bool mlp_bias = false;
  bool transposed = false;  ///< The layers' weights are stored [inputs, outputs], like GPT-2's Conv1D.
  bool tied = false;        ///< The head shares the embedding's weight.

  double embedding_dropout = 0;
  double residual_dropout = 0;
  double attention_dropout = 0;  ///< Never applied: fused attention kernels use their own random generator.
  double init_std = 0;
  double residual_init_std = 0;  ///< For o_proj and down_proj, which write to the residual stream.

  [[nodiscard]] std::int64_t sliding_window(std::size_t layer) const {
    return sliding_windows.empty() ? 0 : sliding_windows[layer];
  }
};

}  // namespace trainyard
