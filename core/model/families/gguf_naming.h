#pragma once

#include <cstdint>
#include <string_view>

namespace trainyard {

/// How an architecture tells its kinds of layers apart. With a period of p, every pth layer has full attention.
enum class GgufLayers : std::uint8_t {
  kAlike,  ///< It has no sliding window.
  kPeriodicWindows,
  kPeriodicOrNoWindows,
  kListedWindows,
  kPeriodicDeltaRule,
};

/// The tensors that an architecture divides its RoPE frequencies by.
enum class GgufRopeFactors : std::uint8_t {
  kNone,
  kLongRope,
  kAny,           ///< rope_freqs, or longrope's two.
  kGlobalLayers,  ///< rope_freqs, which it needs and applies only to the layers with full attention.
};

enum class GgufBiases : std::uint8_t { kNone, kQkv, kAny, kNeedsOutput };
enum class GgufHead : std::uint8_t { kAny, kTied, kSeparate };
enum class GgufSoftcaps : std::uint8_t { kNone, kLogits, kNeedsBoth };

/// How llama.cpp knows a family: the architecture that has the same parts in the same order, and what that architecture
/// reads or has built in (llama.cpp's src/models). The export folds other settings into the weights, or refuses them.
struct GgufNaming {
  std::string_view architecture;  ///< Empty if there is none.
  /// Its RoPE pairs adjacent features, so the rows of q_proj and k_proj are permuted.
  bool adjacent_rope_pairs = false;
  std::string_view ffn_norm = "ffn_norm";  ///< Its name for the norm before the MLP or the experts.
  GgufLayers layers = GgufLayers::kAlike;
  GgufRopeFactors rope_factors = GgufRopeFactors::kNone;
  GgufBiases biases = GgufBiases::kNone;
  GgufHead head = GgufHead::kAny;
  GgufSoftcaps softcaps = GgufSoftcaps::kNone;
  bool heads_fill_hidden_size = false;  ///< It takes head_dim to be hidden_size / num_heads.
  bool needs_experts = false;
  bool reads_multipliers = false;   ///< Of the embedding, the scores, the branches and the logits.
  bool reads_layer_inputs = false;  ///< Per-layer inputs, and shared keys and values.
  bool multimodal_rope = false;
  /// Its released models have YaRN without truncation, which llama.cpp lacks. That is a notice instead of an error.
  bool approximates_yarn = false;
  std::int64_t no_rope_period = 0;  ///< If not 0, every such layer lacks RoPE.
  bool unscaled_scores = false;     ///< Otherwise they are divided by sqrt(head_dim).
  /// In a model with this many layers, it divides the scores by sqrt(hidden_size / num_heads) instead.
  std::int64_t scores_by_hidden_size_at = 0;
  const GgufNaming* fallback = nullptr;  ///< For a model of the family that this architecture cannot run.
};

inline constexpr GgufNaming kLlamaGguf = {.architecture = "llama",
                                          .adjacent_rope_pairs = true,
                                          .rope_factors = GgufRopeFactors::kAny,
                                          .biases = GgufBiases::kAny};

inline constexpr GgufNaming kQwen2Gguf = {
    .architecture = "qwen2", .biases = GgufBiases::kQkv, .heads_fill_hidden_size = true, .fallback = &kLlamaGguf};

}  // namespace trainyard
