#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

enum class NormKind : std::uint8_t { kRms, kLayer };
enum class Activation : std::uint8_t { kSwiglu, kGelu, kGeluTanh };

/// A family's Hugging Face module names. Several names in one list are multiplied as one matrix.
struct DecoderNames {
  std::string body;  ///< The prefix of everything but the head, which files saved from a bare model leave out.
  std::string tokens;
  std::string positions;  ///< Empty where positions are rotary.
  std::string layers;
  std::string attention_norm;
  std::vector<std::string> attention_in;
  std::string query_norm;  ///< Empty, with key_norm, where heads are not normalised.
  std::string key_norm;
  std::string attention_out;
  std::string mlp_norm;
  std::vector<std::string> mlp_in;
  std::string mlp_out;
  std::string final_norm;
  std::string head = "lm_head";
};

enum class RotaryType : std::uint8_t { kDefault, kLinear, kLlama3, kYarn };

/// What Decoder::rotary_frequencies were made from, however the config spells it.
struct Rotary {
  RotaryType type = RotaryType::kDefault;
  double theta = 10000;
  double factor = 1;
  std::int64_t original_positions = 0;  ///< For llama3 and yarn.
  double scale = 1;                     ///< Multiplies the cosines and sines. Other than 1 only for yarn.
};

/// The one pre-norm transformer decoder that every family is a setting of.
struct Decoder {
  DecoderNames names;
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t mlp_width = 0;
  std::int64_t max_positions = 0;
  /// The config field, if any, that changes the maths past max_positions, so that no sample may be longer.
  std::string limiting_field;
  /// How many tokens each layer's attention sees, the token itself included; 0 for all. Empty if no layer has a window.
  std::vector<std::int64_t> windows;

  NormKind norm = NormKind::kRms;
  double norm_eps = 0;
  Activation activation = Activation::kSwiglu;
  std::vector<float> rotary_frequencies;  ///< head_width / 2 of them; none where positions are learned.
  Rotary rotary;
  bool attention_bias = false;  ///< On queries, keys and values.
  bool attention_out_bias = false;
  bool mlp_bias = false;
  bool transposed = false;  ///< Layers' matrices are stored [inputs, outputs].
  bool tied = false;

  double embedding_dropout = 0;
  double residual_dropout = 0;
  double attention_dropout = 0;  ///< Never applied: fused attention kernels draw from a generator of their own.
  double init_std = 0;
  double residual_init_std = 0;  ///< For the two projections that write into the residual stream.

  [[nodiscard]] std::int64_t window(std::size_t layer) const { return windows.empty() ? 0 : windows[layer]; }
};

}  // namespace trainyard
