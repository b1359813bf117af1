#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/nf4_layout.h"
#include "model/audio_encoder.h"
#include "model/conv_net.h"
#include "model/decoder.h"
#include "recipe/model_settings.h"

// A model as names and shapes: what the planner counts and the engine builds.

namespace trainyard {

/// An index into ModelSpec::tensors.
using TensorId = std::size_t;

/// How fresh weights are drawn; `value` is the constant, the standard deviation or the bound.
struct Init {
  enum class Kind : std::uint8_t { kConstant, kNormal, kUniform };
  Kind kind = Kind::kConstant;
  double value = 0;
};

/// A speech model's parts have their weights in different files. Other models are all kMain.
enum class ModelPart : std::uint8_t { kMain, kEncoder, kProjector };

struct TensorSpec {
  std::string name;  ///< As Hugging Face has it; an adapter's as peft has it, such as MODULE.lora_A.weight.
  std::vector<std::int64_t> shape;
  Init init;
  bool trained = true;
  bool adapter = false;
  std::string bare_name;  ///< What a file saved without the head calls it, if that differs.
  std::string tied_name;  ///< The name of its second use, if it is tied.
  /// For a head that LoRA unties: the embedding, whose values in the base model it starts from.
  std::optional<TensorId> copy_of;
  bool quantized = false;  ///< Frozen, and kept as NF4 blocks.
  ModelPart part = ModelPart::kMain;

  [[nodiscard]] std::int64_t elements() const;
  /// As it lies in a chunk: [blocks, words] if it is quantized.
  [[nodiscard]] std::vector<std::int64_t> stored_shape() const;
  [[nodiscard]] std::int64_t stored_elements() const;
  /// Whether its chunk has 32-bit elements in every precision.
  [[nodiscard]] bool is_stored_wide() const { return adapter || quantized; }
  /// Weight decay skips biases and norms.
  [[nodiscard]] bool decays() const { return shape.size() > 1; }
};

/// Tensors that lie next to each other in a chunk, so that one view covers them all.
using TensorGroup = std::vector<TensorId>;

/// LoRA on one module of a linear map: it adds B·A·x to the outputs from `first_output` on.
struct AdapterSpec {
  std::string module;
  TensorId base = 0;
  TensorId a = 0;
  TensorId b = 0;
  std::int64_t first_output = 0;
  bool transposed = false;  ///< The base is stored [inputs, outputs], as a table and GPT-2's matrices are.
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

struct LayerSpec {
  NormSpec attention_norm;
  LinearSpec attention_in;
  std::optional<NormSpec> query_norm;  ///< Over each head, before it is rotated. A layer has both or neither.
  std::optional<NormSpec> key_norm;
  LinearSpec attention_out;
  NormSpec mlp_norm;
  LinearSpec mlp_in;
  LinearSpec mlp_out;
};

struct EncoderLayerSpec {
  NormSpec attention_norm;
  std::vector<LinearSpec> attention_in;  ///< Queries, keys and values, apart or as one.
  LinearSpec attention_out;
  std::optional<TensorId> memory;
  NormSpec mlp_norm;
  LinearSpec mlp_in;
  LinearSpec mlp_out;
};

/// What lets a decoder hear. Its blocks, the stem and each layer, have a row for each frame and come before the
/// decoder's. The final norm and the projector (MooER's adapter) belong to the embedding's block.
struct AudioSpec {
  AudioEncoder encoder;
  std::int64_t stack = 1;  ///< Frames to a token.
  std::vector<LinearSpec> convolutions;
  std::optional<TensorId> positions;
  std::vector<EncoderLayerSpec> layers;
  NormSpec final_norm;
  LinearSpec projector_in;
  LinearSpec projector_out;

  [[nodiscard]] std::size_t blocks() const { return 1 + layers.size(); }
};

/// Its blocks are the embedding, each layer, and the head.
struct DecoderSpec {
  Decoder decoder;
  TensorId tokens = 0;
  std::optional<TensorId> positions;
  std::vector<LayerSpec> layers;
  NormSpec final_norm;
  TensorId head = 0;  ///< Equal to `tokens` where they are tied.
  std::optional<AdapterSpec> tokens_adapter;
  std::optional<AdapterSpec> positions_adapter;
  std::optional<AdapterSpec> head_adapter;
  std::optional<AudioSpec> audio;
};

/// A ConvLayer on an input of known size, less the work that cannot change its result: outputs that the pool drops, and
/// taps of the kernel that only ever meet padding. On small images that is most of it.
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

/// Its blocks are each convolution, and the head. They hand on [images, side, side, channels].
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
  std::variant<DecoderSpec, ConvNetSpec> net;  ///< What the blocks do with the tensors.

  /// Only for a model that is one.
  [[nodiscard]] const Decoder& decoder() const { return std::get<DecoderSpec>(net).decoder; }
  /// Null for a model that hears nothing.
  [[nodiscard]] const AudioSpec* audio() const;
  /// Whether a checkpoint leaves out any of this part's tensors.
  [[nodiscard]] bool has_frozen(ModelPart part) const;
  [[nodiscard]] double lora_scale() const;
  [[nodiscard]] std::vector<AdapterSpec> adapters() const;
  /// Whether LoRA has parted a head from the embedding that the base model ties it to.
  [[nodiscard]] bool unties_head() const;
  /// No backward pass runs below this block.
  [[nodiscard]] std::size_t first_trained_block() const;
};

/// Whether `module`, the end of a module's name, stands for the module or tensor `name` or for one that holds it.
bool lies_within(const std::string& module, const std::string& name);

/// Throws SettingError if LoRA names a module that the model lacks.
ModelSpec describe_tensors(const Decoder& decoder, const std::optional<LoraSettings>& lora);
ModelSpec describe_tensors(const ConvNet& net);

/// Puts an encoder and a projector in front of a decoder, whose tensors keep their ids. Throws SettingError if nothing
/// is left to train.
ModelSpec with_audio(ModelSpec model, const AudioEncoder& encoder, const AudioSettings& settings);

/// Marks the frozen matrices of a decoder's layers, as far as they are whole blocks.
ModelSpec with_quantization(ModelSpec model, Quantization quantization);

}  // namespace trainyard
