#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernels/autograd.h"
#include "model/model_spec.h"
#include "nn/batch.h"
#include "ops/cross_entropy.h"

// The interface between a model and the executor. A model is a list of blocks and knows nothing of ranks. Blocks never
// see an empty batch.

namespace trainyard {

/// Indexed by the first tensor of each TensorGroup; the entry views the whole group as one tensor.
using Weights = std::vector<Weight>;

class Block {
 public:
  virtual ~Block() = default;

  /// The first block has no inputs.
  [[nodiscard]] virtual Tensors forward(const Tensors& inputs, const Batch& batch) const = 0;
};

/// The last block, which computes the loss or the logits.
class Head {
 public:
  virtual ~Head() = default;

  /// Computes each loss row's cross-entropy with its target. With `gradient_scale`, it also backpropagates their scaled
  /// sum to the inputs.
  [[nodiscard]] virtual CrossEntropy cross_entropy(const Tensors& inputs, const Batch& batch,
                                                   std::optional<double> gradient_scale) const = 0;

  /// Returns fp32 logits for each of the batch's loss rows.
  [[nodiscard]] virtual Tensor logits(const Tensors& inputs, const Batch& batch) const = 0;
};

/// A language model's head, in the two parts that the fused losses take.
class LanguageHead : public Head {
 public:
  /// Returns the normalized hidden states of the loss rows. If the head has a LoRA adapter, its low-rank activations
  /// are appended.
  [[nodiscard]] virtual Tensor hidden_states(const Tensors& inputs, const Batch& batch) const = 0;
  [[nodiscard]] virtual HeadWeights weights() const = 0;
};

struct Model {
  std::vector<std::unique_ptr<Block>> body;
  std::unique_ptr<Head> head;
};

/// `spec` and `weights` must outlive the model.
Model build_model(const ModelSpec& spec, const Weights& weights);

// One overload per alternative of ModelSpec::net.
Model build_blocks(const DecoderSpec& net, const ModelSpec& spec, const Weights& weights);
Model build_blocks(const ConvNetSpec& net, const ModelSpec& spec, const Weights& weights);

}  // namespace trainyard
