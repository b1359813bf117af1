#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plan/decoder.h"
#include "recipe/recipe.h"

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

struct TensorSpec {
  std::string name;  ///< As Hugging Face has it; an adapter's is MODULE.lora_A.weight or MODULE.lora_B.weight.
  std::vector<std::int64_t> shape;
  Init init;
  bool trained = true;
  bool adapter = false;

  [[nodiscard]] std::int64_t elements() const;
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
  LinearSpec attention_out;
  NormSpec mlp_norm;
  LinearSpec mlp_in;
  LinearSpec mlp_out;
};

/// The tensors that one block uses. A tied one appears in several blocks.
using BlockTensors = std::vector<TensorGroup>;

struct ModelSpec {
  Decoder decoder;
  std::optional<LoraSettings> lora;
  std::vector<TensorSpec> tensors;
  std::vector<BlockTensors> blocks;  ///< The embedding, each layer, the head.

  TensorId tokens = 0;
  std::optional<TensorId> positions;
  std::vector<LayerSpec> layers;
  NormSpec final_norm;
  TensorId head = 0;  ///< Equal to `tokens` where they are tied.

  [[nodiscard]] double lora_scale() const { return lora->alpha / static_cast<double>(lora->rank); }
  [[nodiscard]] std::vector<AdapterSpec> adapters() const;
  /// No backward pass runs below this block.
  [[nodiscard]] std::size_t first_trained_block() const;
};

/// Throws SettingError if a LoRA target names no module.
ModelSpec describe_tensors(const Decoder& decoder, const std::optional<LoraSettings>& lora);

}  // namespace trainyard
