#include <ATen/TensorOperators.h>
#include <tuple>
#include "model/parts/part.h"
#include "nn/parts.h"

// A decoder layer: its residual branches in order, each around a part.

namespace trainyard {
namespace {

Tensor apply_branch(const BranchSpec& branch, const Recomputable& input, const LayerPass& pass);

Tensor apply_part(const SumSpec& spec, const Recomputable& x, const LayerPass& pass) {
  Tensor sum;
  for (const BranchSpec& branch : spec.branches) {
    const Tensor y =
        apply_branch(branch, branch.pre_norm ? pass.modules.normalize(x.value, *branch.pre_norm) : x, pass);
    sum = sum.defined() ? sum.add_(y) : y;
  }
  return sum;
}

/// `input` has been through the branch's pre-norm.
Tensor apply_branch(const BranchSpec& branch, const Recomputable& input, const LayerPass& pass) {
  Tensor y = std::visit([&](const auto& spec) { return apply_part(spec, input, pass); }, branch.part->kind);
  if (branch.post_norm) y = pass.modules.normalize(y, *branch.post_norm).value;
  return branch.scale == 1 ? y : y.mul_(branch.scale);
}

/// The scalar is a buffer in transformers, so it gets no gradient.
Tensor scale_by(const Tensor& x, const Weight& scalar) {
  return with_backward(x.detach() * scalar.value, x, false, [&scalar](const Tensor& dy) { return dy * scalar.value; });
}

class LayerBlock final : public Block {
 public:
  LayerBlock(const DecoderModules& modules, std::size_t index) : modules_(modules), index_(index) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    const LayerSpec& layer = modules_.net.layers[index_];
    CarriedValues carried;
    for (const CarriedKey key : modules_.net.carried_into(index_)) carried.emplace(key, inputs[carried.size() + 1]);
    const LayerPass pass{modules_, batch, index_, carried};

    Tensor residual = inputs.front();
    // A branch's output is added to the residual stream inside the next branch's norm.
    Tensor output;
    for (const BranchSpec& branch : layer.branches) {
      Recomputable input;
      if (branch.pre_norm) {
        std::tie(residual, input) = modules_.add_norm(residual, output, *branch.pre_norm);
      } else {
        input.value = residual = output.defined() ? output.add_(residual) : residual;
      }
      output = apply_branch(branch, input, pass);
    }
    output.add_(residual);
    if (layer.scalar) output = scale_by(output, modules_.weights[*layer.scalar]);
    return inputs_of_layer(modules_.net, index_ + 1, output, carried);
  }

 private:
  DecoderModules modules_;
  std::size_t index_;
};

}  // namespace

std::unique_ptr<Block> make_layer_block(const DecoderModules& modules, std::size_t index) {
  return std::make_unique<LayerBlock>(modules, index);
}

Tensors inputs_of_layer(const DecoderSpec& net, std::size_t layer, const Tensor& residual,
                        const CarriedValues& carried) {
  Tensors inputs = {residual};
  for (const CarriedKey key : net.carried_into(layer)) inputs.push_back(carried.at(key));
  return inputs;
}

}  // namespace trainyard
