#pragma once

#include <functional>
#include <vector>

#include "device/device.h"

// Custom backward passes, like torch.autograd.Function.

namespace trainyard {

using Tensors = std::vector<Tensor>;

/// Maps the output's gradient to the input's, and accumulates the weights' gradients.
using BackwardFunction = std::function<Tensor(const Tensor&)>;

/// Attaches a custom backward pass to `output`, which was computed outside autograd. It does so only if grad mode is on
/// and either `input` requires a gradient or the operator `trains` a weight. `input` may be undefined.
Tensor with_backward(const Tensor& output, const Tensor& input, bool trains, BackwardFunction backward);

/// The same for several outputs and inputs. An unused output's gradient is undefined.
Tensors with_joint_backward(const Tensors& outputs, const Tensors& inputs, bool trains,
                            std::function<Tensors(const Tensors&)> backward);

/// An activation that is cheaper to recompute in the backward pass, from what its operator saves anyway, than to save.
struct Recomputable {
  Tensor value;
  std::function<Tensor()> recompute;  ///< Empty if the value has to be saved.
};

/// Backpropagates from `outputs` and frees the graph. Leaves that require a gradient receive it.
void run_backward(const Tensors& outputs, const Tensors& gradients);

}  // namespace trainyard
