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

/// The same for several outputs and inputs. The gradient of an output that nothing used is undefined.
Tensors with_joint_backward(const Tensors& outputs, const Tensors& inputs, bool trains,
                            std::function<Tensors(const Tensors&)> backward);

/// An output that is cheaper to compute again, from what its operator keeps anyway, than to keep.
struct Remakable {
  Tensor value;
  std::function<Tensor()> remake;  ///< Empty if it must be kept after all.
};

/// Runs the graph behind `outputs` and frees it. Leaves that require a gradient receive theirs.
void run_backward(const Tensors& outputs, const Tensors& gradients);

}  // namespace trainyard
