#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace trainyard {

/// kRmsOnePlus multiplies by 1 + weight, as in Gemma.
enum class NormKind : std::uint8_t { kRms, kRmsOnePlus, kLayer };

/// A family's module names in transformers, outside the layers.
struct DecoderNames {
  std::string body = "model";  ///< The prefix of everything but the head. Files saved without a head omit it.
  std::string embed_tokens = "embed_tokens";
  std::string embed_positions;  ///< Empty unless the position embeddings are learned.
  std::string layers = "layers";
  std::string final_norm = "norm";
  std::string head = "lm_head";
};

enum class RopeType : std::uint8_t { kDefault, kLinear, kLlama3, kYarn, kLong, kProportional };

/// A table of RoPE frequencies and the parameters behind it, in one form for all versions of config.json.
struct RopeSettings {
  RopeType type = RopeType::kDefault;
  double theta = 10000;
  double factor = 1;
  std::int64_t original_max_positions = 0;  ///< For llama3, yarn and longrope.
  double scale = 1;                         ///< Multiplies cos and sin, for yarn and longrope.
  /// One per rotated pair. With n of them, feature i of a head pairs with i + n, and those from 2n on are not rotated.
  std::vector<float> inv_freq;
  std::vector<float> long_inv_freq;  ///< longrope's frequencies for a sample longer than original_max_positions.
};

/// Attention, an MLP or another of the parts in model/parts/part.h.
struct LayerPart;

/// Adds scale·post_norm(part(pre_norm(x))) to the residual stream x. A norm is a module's name, or empty for none.
struct ResidualBranch {
  std::string pre_norm;
  std::shared_ptr<const LayerPart> part;
  std::string post_norm;
  double scale = 1;
};

struct DecoderLayer {
  std::vector<ResidualBranch> branches;
  std::string scalar;  ///< The name of a stored number that multiplies the layer's output. Empty for none.
};

/// The hyperparameters of a transformer decoder. Every decoder family is an instance of it.
struct Decoder {
  std::string family;  ///< The model_type of its text model.
  DecoderNames names;
  std::int64_t vocab_size = 0;
  std::int64_t hidden_size = 0;
  std::int64_t max_positions = 0;
  /// The config field, if any, that changes the computation past max_positions. No sample may then be longer.
  std::string limiting_field;

  std::vector<DecoderLayer> layers;
  std::vector<RopeSettings> ropes;  ///< The tables that the layers choose from.
  NormKind norm = NormKind::kRms;
  double norm_eps = 0;
  bool transposed = false;  ///< The layers' weights are stored [inputs, outputs], like GPT-2's Conv1D.
  bool tied = false;        ///< The head shares the embedding's weight.

  double embedding_scale = 1;
  /// As in Gemma, embedding_scale is rounded to the compute dtype before it multiplies.
  bool rounds_embedding_scale = false;
  std::int64_t layer_input_size = 0;  ///< Values that a second embedding gives each layer per token, as in Gemma 4.
  double logit_scale = 1;
  double logit_softcap = 0;  ///< A cap of c makes the logits c·tanh(logits / c). 0 for none.
  double balance_loss = 0;   ///< The coefficient of the experts' load-balancing loss.

  double embedding_dropout = 0;
  double residual_dropout = 0;
  double attention_dropout = 0;  ///< Never applied: fused attention kernels use their own random generator.
  double init_std = 0;
  double residual_init_std = 0;  ///< For the projections that write to the residual stream.
};

}  // namespace trainyard
