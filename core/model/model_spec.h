#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <compare>
#include <map>
#include <memory>
#include "base/nf4_layout.h"
#include "model/audio_encoder.h"
#include "model/conv_net.h"
#include "model/decoder.h"
#include "recipe/model_settings.h"

// A model described by tensor names and shapes, without LibTorch. The planner sizes it and the engine builds it.

namespace trainyard {

/// An index into ModelSpec::tensors.
using TensorId = std::size_t;

/// How a weight is initialized. `value` is the constant, the standard deviation or the uniform bound.
struct Init {
  enum class Kind : std::uint8_t { kConstant, kNormal, kUniform };
  Kind kind = Kind::kConstant;
  double value = 0;
};

/// A speech model's parts load their weights from different files. Other models are all kMain.
enum class ModelPart : std::uint8_t { kMain, kEncoder, kProjector };

struct TensorSpec {
  std::string name;  ///< As in transformers, or for LoRA as in peft: MODULE.lora_A.weight.
  std::vector<std::int64_t> shape;
  Init init;
  bool trained = true;
  bool adapter = false;
  std::string bare_name;  ///< The name in a file saved without the head, if that differs.
  std::string tied_name;  ///< The name of a tied weight's second use.
  /// For a head that LoRA unties: the embedding that it is initialized from.
  std::optional<TensorId> copy_of;
  bool quantized = false;  ///< Frozen, and stored as 4-bit blocks.
  ModelPart part = ModelPart::kMain;
  BlockFormat block_format = BlockFormat::kNf4;
  bool keeps_fp32 = false;  ///< For a few values that 16 bits would round too coarsely, such as decay rates.

  [[nodiscard]] std::int64_t elements() const;
  /// The shape inside a chunk: [blocks, words] if quantized.
  [[nodiscard]] std::vector<std::int64_t> stored_shape() const;
  [[nodiscard]] std::int64_t stored_elements() const;
  /// Whether its chunk has 32-bit elements regardless of the training precision.
  [[nodiscard]] bool is_stored_in_32_bits() const { return adapter || quantized || keeps_fp32; }
  /// Weight decay skips biases and norms.
  [[nodiscard]] bool decays() const { return shape.size() > 1 && !name.ends_with("bias"); }
};

/// Tensors that are adjacent in a chunk, so that one view covers them all, such as Q, K and V.
using TensorGroup = std::vector<TensorId>;

/// A LoRA adapter on one module of a fused linear layer. It adds B·A·x to the outputs starting at `first_output`.
struct AdapterSpec {
  std::string module;
  TensorId base = 0;
  TensorId a = 0;
  TensorId b = 0;
  std::int64_t first_output = 0;
  bool transposed = false;  ///< The base weight is stored [inputs, outputs], like an embedding or GPT-2's Conv1D.
  std::optional<TensorId> magnitude;  ///< DoRA's, one per output.
  std::int64_t experts = 0;  ///< If not 0, the base weight stacks this many matrices, each with its own A and B.
};

struct LinearSpec {
  TensorGroup weights;
  TensorGroup biases;  ///< Empty if it has none.
  std::vector<AdapterSpec> adapters;
};

struct NormSpec {
  TensorId weight = 0;
  std::optional<TensorId> bias;
};

/// A part with its tensors: model/parts/part.h.
struct PartSpec;

struct BranchSpec {
  std::optional<NormSpec> pre_norm;
  std::shared_ptr<const PartSpec> part;
  std::optional<NormSpec> post_norm;
  double scale = 1;
};

/// What a layer keeps of each sequence during generation: keys and values for each token, or a state of fixed size.
struct CacheSpec {
  std::size_t id = 0;  ///< Equal for layers that share their keys and values.
  std::int64_t num_kv_heads = 0;
  std::int64_t head_dim = 0;
  std::int64_t state_elements = 0;  ///< In fp32.
};

struct LayerSpec {
  std::vector<BranchSpec> branches;
  std::optional<TensorId> scalar;
  std::vector<LinearSpec> linears;  ///< Those of its parts' matrices that LoRA may adapt and QLoRA quantizes.
  CacheSpec cache;
};

/// Names a value that travels beside the residual stream: the keys and values of `layer`, or its per-layer input.
struct CarriedKey {
  enum class Kind : std::uint8_t { kKeysAndValues, kLayerInput };
  Kind kind = Kind::kKeysAndValues;
  std::size_t layer = 0;

  auto operator<=>(const CarriedKey&) const = default;
};

/// A [tokens, width] input of the layers from `first_layer` to `last_layer`, made by the block before the first.
struct CarriedValue {
  std::int64_t width = 0;
  std::size_t first_layer = 0;
  std::size_t last_layer = 0;
};

/// The tensors of the embedding block that give each layer its per-layer input.
struct LayerInputSource {
  TensorId table = 0;
  LinearSpec projection;
  NormSpec norm;
};

struct EncoderLayerSpec {
  NormSpec attn_norm;
  std::vector<LinearSpec> qkv_proj;  ///< Q, K and V: three modules, or one fused module.
  LinearSpec o_proj;
  std::optional<TensorId> fsmn;  ///< Paraformer's depthwise convolution.
  NormSpec mlp_norm;
  LinearSpec up_proj;
  LinearSpec down_proj;
};

/// A speech model's audio encoder and projector. The encoder's blocks (the stem, then each layer) have one row per
/// frame and precede the decoder's. The final norm and the projector (MooER's adapter) are in the embedding block.
struct AudioSpec {
  AudioEncoder encoder;
  std::int64_t stack = 1;  ///< Frames per token.
  std::vector<LinearSpec> convolutions;
  std::optional<TensorId> embed_positions;
  std::vector<EncoderLayerSpec> layers;
  NormSpec final_norm;
  LinearSpec projector_in;
  LinearSpec projector_out;

  [[nodiscard]] std::size_t blocks() const { return 1 + layers.size(); }
};

/// A decoder's tensors. Its blocks are the embedding, each layer, and the head.
struct DecoderSpec {
  Decoder decoder;
  TensorId embed_tokens = 0;
  std::optional<TensorId> embed_positions;
  std::optional<LayerInputSource> layer_inputs;
  std::vector<LayerSpec> layers;
  std::map<CarriedKey, CarriedValue> carried;
  NormSpec final_norm;
  TensorId head = 0;  ///< Equal to `embed_tokens` if the two are tied.
  std::optional<AdapterSpec> tokens_adapter;
  std::optional<AdapterSpec> positions_adapter;
  std::optional<AdapterSpec> head_adapter;
  std::optional<AudioSpec> audio;

  /// The layer's inputs after the residual stream, in order.
  [[nodiscard]] std::vector<CarriedKey> carried_into(std::size_t layer) const;
};

/// A ConvLayer for a known input size, without the work that cannot affect its result: outputs that the pool drops, and
/// kernel taps that only ever see padding. On small images that is most of the work.
struct ConvSpec {
  TensorId weight = 0;
  TensorId bias = 0;
  std::int64_t input_side = 0;
  std::int64_t input_channels = 0;
  std::int64_t channels = 0;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t first_tap = 0;
  std::int64_t taps = 0;
  std::int64_t side = 0;  ///< Of the outputs that the pool reads.
  std::int64_t pool = 1;

  [[nodiscard]] std::int64_t pooled_side() const { return side / pool; }
};

/// A conv net's tensors. Its blocks are each convolution and the head. Activations are [images, side, side, channels].
struct ConvNetSpec {
  std::vector<ConvSpec> layers;
  TensorId head = 0;
  TensorId head_bias = 0;
};

/// The tensors that one block uses. A tied one appears in several blocks.
using BlockTensors = std::vector<TensorGroup>;

/// Layouts, chunks and checkpoints need only the tensors and the blocks, which every kind of model has.
struct ModelSpec {
  std::vector<TensorSpec> tensors;
  std::vector<BlockTensors> blocks;  ///< The last is the head.
  std::optional<LoraSettings> lora;
  std::variant<DecoderSpec, ConvNetSpec> net;  ///< How the blocks use the tensors.

  /// The model must be a decoder.
  [[nodiscard]] const Decoder& decoder() const { return std::get<DecoderSpec>(net).decoder; }
  /// Null unless this is a speech model.
  [[nodiscard]] const AudioSpec* audio() const;
  /// Whether any of the part's tensors is frozen, and so absent from checkpoints.
  [[nodiscard]] bool has_frozen(ModelPart part) const;
  [[nodiscard]] double lora_scale() const;
  [[nodiscard]] std::vector<AdapterSpec> adapters() const;
  /// Whether LoRA has untied a head that the base model ties to the embedding.
  [[nodiscard]] bool unties_head() const;
  /// No backward pass runs below this block.
  [[nodiscard]] std::size_t first_trained_block() const;
};

/// Whether the module or tensor `name` is, or is inside, a module whose name ends in `module`.
bool module_contains(const std::string& module, const std::string& name);

ModelSpec make_model_spec(const ConvNet& net);

/// Adds an encoder and a projector in front of a decoder, whose tensors keep their ids. Throws SettingError if nothing
/// is left to train.
ModelSpec with_audio(ModelSpec model, const AudioEncoder& encoder, const AudioSettings& settings);

/// Marks the frozen linear weights of a decoder's layers as quantized, if their size is a multiple of the NF4 block.
ModelSpec with_quantization(ModelSpec model, Quantization quantization);

}  // namespace trainyard
