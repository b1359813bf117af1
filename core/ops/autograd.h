#pragma once

#include <functional>
#include <vector>

#include "device/device.h"

namespace trainyard {

using Tensors = std::vector<Tensor>;

/// From the output's gradient to the input's, adding to the weights' gradients on the way.
using BackwardFunction = std::function<Tensor(const Tensor&)>;

/// Gives `output`, computed outside autograd, a backward pass of its own. It is kept only while gradients are on and
/// either `input` needs one or the operator `trains` a weight. `input` may be undefined.
Tensor with_backward(const Tensor& output, const Tensor& input, bool trains, BackwardFunction backward);

/// Runs the graph behind `outputs` and frees it. Leaves that require a gradient receive theirs.
void run_backward(const Tensors& outputs, const Tensors& gradients);

}  // namespace trainyard
