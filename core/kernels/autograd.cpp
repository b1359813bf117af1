#include "kernels/autograd.h"

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace trainyard {
namespace {

class CustomBackward final : public torch::autograd::Node {
 public:
  using Function = std::function<Tensors(const Tensors&)>;

  explicit CustomBackward(Function backward) : backward_(std::move(backward)) {}

  void release_variables() override { backward_ = nullptr; }

 protected:
  Tensors apply(Tensors&& gradients) override { return backward_(Tensors(std::move(gradients))); }

 private:
  Function backward_;
};

}  // namespace

Tensors with_joint_backward(const Tensors& outputs, const Tensors& inputs, bool trains,
                            std::function<Tensors(const Tensors&)> backward) {
  const auto needs_gradient = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  if (!at::GradMode::is_enabled() || !(trains || std::ranges::any_of(inputs, needs_gradient))) return outputs;

  const auto node = std::make_shared<CustomBackward>(std::move(backward));
  node->set_next_edges(torch::autograd::collect_next_edges(inputs));
  Tensors tracked;
  for (const Tensor& output : outputs) {
    // An alias, so that a backward function that captured `output` does not own itself.
    torch::autograd::create_gradient_edge(tracked.emplace_back(output.variable_data()), node);
  }
  return tracked;
}

Tensor with_backward(const Tensor& output, const Tensor& input, bool trains, BackwardFunction backward) {
  auto joint = [backward = std::move(backward)](const Tensors& gradients) {
    return Tensors{backward(gradients.front())};
  };
  return with_joint_backward({output}, {input}, trains, std::move(joint)).front();
}

void run_backward(const Tensors& outputs, const Tensors& gradients) {
  // A block's graph is small, so switching to autograd's GPU thread and back would take longer than queueing its
  // kernels.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  torch::autograd::backward(outputs, gradients);
}

}  // namespace trainyard
