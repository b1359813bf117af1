#pragma once

#include <optional>
#include <string>
#include <vector>
#include "model/model_spec.h"
#include "model/parts/lora_targets.h"

namespace trainyard {

/// A linear layer inside a decoder layer. Its modules are fused into one matmul.
struct LinearShape {
  std::vector<std::string> modules;
  std::int64_t inputs = 0;
  std::vector<std::int64_t> outputs;  ///< One per module. A single module gets their sum.
  bool bias = false;
  bool writes_residual = false;
};

/// One matrix per expert, stacked in a parameter of [experts, outputs, inputs], or with the last two swapped.
struct StackedShape {
  std::string parameter;
  std::int64_t experts = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  bool bias = false;  ///< A parameter of [experts, outputs], whose name adds _bias.
  bool transposed = false;
  bool writes_residual = false;
};

/// Declares a decoder's tensors and their LoRA adapters, block by block. Names are relative to the current block's
/// prefix.
class SpecBuilder {
 public:
  SpecBuilder(const Decoder& decoder, const std::optional<LoraSettings>& lora);

  [[nodiscard]] const Decoder& decoder() const { return net_.decoder; }
  [[nodiscard]] DecoderSpec& net() { return net_; }
  [[nodiscard]] TensorSpec& tensor(TensorId id) { return spec_.tensors[id]; }
  [[nodiscard]] LayerSpec& layer() { return net_.layers.back(); }
  [[nodiscard]] std::size_t layer_index() const { return net_.layers.size() - 1; }

  void begin_block(std::string prefix);
  void begin_layer();

  TensorId add_tensor(const std::string& name, std::vector<std::int64_t> shape, Init init);
  /// Returns nothing for an empty name.
  std::optional<NormSpec> add_norm(const std::string& module, std::int64_t size);
  LinearSpec add_linear(LinearShape shape);
  LinearSpec add_stacked(const StackedShape& shape);
  std::optional<AdapterSpec> adapt_embedding(const std::string& module, TensorId embedding);
  /// Ties the head to the embedding, or gives it a weight and perhaps an adapter.
  void add_head();
  /// Makes the current layer read a value that is first an input of `first_layer`.
  void read_carried(CarriedKey key, std::int64_t width, std::size_t first_layer);

  ModelSpec finish() &&;

 private:
  [[nodiscard]] std::string in_body(const std::string& name) const { return decoder().names.body + "." + name; }
  [[nodiscard]] bool is_fully_trained(const std::string& module) const;
  /// all-linear does not match the embeddings and the head.
  [[nodiscard]] bool adapts(const LoraSite& site, bool in_layer) const;
  [[nodiscard]] Init weight_init(bool writes_residual) const;
  TensorId declare(std::string name, std::vector<std::int64_t> shape, Init init, bool adapter = false);
  TensorId use(TensorId tensor);
  AdapterSpec add_adapter(const std::string& module, TensorId base, std::int64_t inputs, std::int64_t outputs);
  LinearSpec use_linear(LinearSpec linear);
  void require_all_or_none_trained(const TensorGroup& weights, const std::vector<std::string>& modules) const;

  ModelSpec spec_;
  DecoderSpec net_;
  std::string prefix_;
};

}  // namespace trainyard
