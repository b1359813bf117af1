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
  std::string attention_out;
  std::string mlp_norm;
  std::vector<std::string> mlp_in;
  std::string mlp_out;
  std::string final_norm;
  std::string head = "lm_head";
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

  NormKind norm = NormKind::kRms;
  double norm_eps = 0;
  Activation activation = Activation::kSwiglu;
  std::vector<float> rotary_frequencies;  ///< head_width / 2 of them; none where positions are learned.
  bool attention_bias = false;
  bool mlp_bias = false;
  bool transposed = false;  ///< Layers' matrices are stored [inputs, outputs].
  bool tied = false;

  double embedding_dropout = 0;
  double residual_dropout = 0;
  double attention_dropout = 0;  ///< Never applied: fused attention kernels draw from a generator of their own.
  double init_std = 0;
  double residual_init_std = 0;  ///< For the two projections that write into the residual stream.
};

}  // namespace trainyard
