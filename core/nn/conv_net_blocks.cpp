#include <ATen/ops/full_like.h>
#include <ATen/ops/max_pool2d.h>

#include "nn/block.h"
#include "ops/convolution.h"
#include "ops/linear.h"

// The forward pass of the image classifier.

namespace trainyard {
namespace {

Tensor channels_first(const Tensor& x) { return x.permute({0, 3, 1, 2}); }
Tensor channels_last(const Tensor& x) { return x.permute({0, 2, 3, 1}).contiguous(); }

class ConvBlock final : public Block {
 public:
  ConvBlock(const ConvSpec& layer, const Weights& weights) : layer_(layer), weights_(weights) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    Tensor x = conv2d(inputs.empty() ? images(batch) : inputs.front(), {.weight = &weights_[layer_.weight],
                                                                        .bias = &weights_[layer_.bias],
                                                                        .stride = layer_.stride,
                                                                        .padding = layer_.padding,
                                                                        .first_tap = layer_.first_tap,
                                                                        .taps = layer_.taps,
                                                                        .side = layer_.side});
    // ReLU and max pooling commute, and pooling first leaves ReLU fewer values.
    if (layer_.pool > 1) x = channels_last(at::max_pool2d(channels_first(x), {layer_.pool, layer_.pool}));
    return {x.relu()};
  }

 private:
  [[nodiscard]] Tensor images(const Batch& batch) const {
    const Tensor scaled = batch.pixels.to(at::kFloat).div_(255).sub_(ImageFormat::kMean).div_(ImageFormat::kStd);
    return scaled.to(weights_[layer_.weight].value.scalar_type())
        .view({batch.rows, layer_.input_side, layer_.input_side, layer_.input_channels});
  }

  const ConvSpec& layer_;
  const Weights& weights_;
};

class ClassHead final : public Head {
 public:
  ClassHead(const ConvNetSpec& net, const Weights& weights) : net_(net), weights_(weights) {}

  [[nodiscard]] CrossEntropy cross_entropy(const Tensors& inputs, const Batch& batch,
                                           std::optional<double> gradient_scale) const override {
    const Tensor scores = logits(inputs, batch);
    const Tensor losses = scores.log_softmax(1).gather(1, batch.targets.unsqueeze(1)).squeeze(1).neg();
    if (gradient_scale) run_backward({losses}, {at::full_like(losses, *gradient_scale)});
    return {losses.detach(), scores.argmax(1).eq(batch.targets)};
  }

  [[nodiscard]] Tensor logits(const Tensors& inputs, const Batch& /*batch*/) const override {
    const Tensor features = channels_first(inputs.front()).flatten(1);
    return linear(features, {.weight = &weights_[net_.head], .bias = &weights_[net_.head_bias]}).to(at::kFloat);
  }

 private:
  const ConvNetSpec& net_;
  const Weights& weights_;
};

}  // namespace

Model build_blocks(const ConvNetSpec& net, const ModelSpec& /*spec*/, const Weights& weights) {
  Model model{.head = std::make_unique<ClassHead>(net, weights)};
  for (const ConvSpec& layer : net.layers) model.body.push_back(std::make_unique<ConvBlock>(layer, weights));
  return model;
}

}  // namespace trainyard
