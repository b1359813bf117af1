#include "ops/autograd.h"

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <memory>
#include <utility>

namespace trainyard {
namespace {

class CustomBackward final : public torch::autograd::Node {
 public:
  explicit CustomBackward(BackwardFunction backward) : backward_(std::move(backward)) {}

  void release_variables() override { backward_ = nullptr; }

 protected:
  Tensors apply(Tensors&& gradients) override {
    const Tensor gradient = std::move(gradients).front();
    return {backward_(gradient)};
  }

 private:
  BackwardFunction backward_;
};

}  // namespace

Tensor with_backward(const Tensor& output, const Tensor& input, bool trains, BackwardFunction backward) {
  const bool input_needs_gradient = input.defined() && input.requires_grad();
  if (!at::GradMode::is_enabled() || !(trains || input_needs_gradient)) return output;

  const auto node = std::make_shared<CustomBackward>(std::move(backward));
  node->set_next_edges(torch::autograd::collect_next_edges(input));
  // An alias, so that a backward function that captured `output` does not own itself.
  Tensor tracked = output.variable_data();
  torch::autograd::create_gradient_edge(tracked, node);
  return tracked;
}

void run_backward(const Tensors& outputs, const Tensors& gradients) {
  // A block's graph is small, and handing it to the card's own thread and back would take longer than queueing it.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  torch::autograd::backward(outputs, gradients);
}

}  // namespace trainyard
