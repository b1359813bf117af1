#include "ops/linear.h"

#include <ATen/TensorOperators.h>

#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

Tensor adapter_columns(const Tensor& y, const LoraAdapter& adapter) {
  return y.narrow(1, adapter.first_output, adapter.b->value.size(0));
}

/// `low_ranks` has each adapter's A·x.
Tensor linear_forward(const Tensor& x, const Tensor& matrix, const Tensors& low_ranks, const Linear& layer) {
  const at::ScalarType dtype = x.scalar_type();
  if (layer.adapters.empty() || dtype == at::kFloat) {
    Tensor y = matmul_rounded(x, matrix.t());
    if (layer.bias != nullptr) y.add_(layer.bias->value);
    for (std::size_t i = 0; i < low_ranks.size(); ++i) {
      const LoraAdapter& adapter = layer.adapters[i];
      add_matmul(adapter_columns(y, adapter), low_ranks[i], adapter.b->value.t(), adapter.scale);
    }
    return y;
  }
  // A new adapter's small output would be lost if added to a result already rounded to 16 bits. So it is written first,
  // and the base matmul accumulates into it before rounding.
  Tensor y = x.new_empty({x.size(0), matrix.size(0)});
  std::int64_t adapted = 0;
  for (const LoraAdapter& adapter : layer.adapters) adapted += adapter.b->value.size(0);
  if (adapted < y.size(1)) y.zero_();
  for (std::size_t i = 0; i < low_ranks.size(); ++i) {
    Tensor columns = adapter_columns(y, layer.adapters[i]);
    matmul_into(columns, low_ranks[i], (layer.adapters[i].b->value * layer.adapters[i].scale).to(dtype).t());
  }
  add_matmul(y, x, matrix.t());
  return layer.bias != nullptr ? y.add_(layer.bias->value) : y;
}

void adapter_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const Tensor& low_rank,
                      const LoraAdapter& adapter) {
  const at::ScalarType dtype = x.scalar_type();
  const Tensor dy_part = adapter_columns(dy, adapter);
  const Tensor d_low_rank = matmul_rounded(dy_part, adapter.b->value.to(dtype)).mul_(adapter.scale);
  if (adapter.b->trained) add_matmul(adapter.b->gradient, dy_part.t(), low_rank, adapter.scale);
  if (adapter.a->trained) add_matmul(adapter.a->gradient, d_low_rank.t(), apply_dropout(x, adapter.dropout));
  if (!dx.defined()) return;
  if (adapter.dropout.is_on()) {
    dx.add_(apply_dropout(matmul_rounded(d_low_rank, adapter.a->value.to(dtype)), adapter.dropout));
  } else {
    add_matmul(dx, d_low_rank, adapter.a->value.to(dtype));
  }
}

/// Returns the weight as [outputs, inputs]. An NF4 weight is dequantized for each matmul, and the result is never
/// saved.
Tensor weight_matrix(const Linear& layer, const Tensor& operand) {
  Tensor matrix = layer.weight->value.flatten(1);
  if (const std::int64_t columns = layer.weight->quantized_columns; columns > 0) {
    matrix = kernels_for(operand).dequantize(matrix, operand.scalar_type()).view({-1, columns});
  }
  return layer.transposed ? matrix.t() : matrix;
}

Tensor linear_backward(const Tensor& dy, const Tensor& x, const Tensors& low_ranks, const Linear& layer,
                       bool needs_input_gradient) {
  Tensor dx = needs_input_gradient ? matmul_rounded(dy, weight_matrix(layer, dy)) : Tensor();
  if (layer.weight->trained) {
    add_matmul(layer.weight->gradient.flatten(1), (layer.transposed ? x : dy).t(), layer.transposed ? dy : x);
  }
  if (layer.bias != nullptr && layer.bias->trained) layer.bias->gradient.add_(dy.sum(0, false, at::kFloat));
  for (std::size_t i = 0; i < layer.adapters.size(); ++i) adapter_backward(dx, dy, x, low_ranks[i], layer.adapters[i]);
  return dx;
}

}  // namespace

Tensor linear(const Recomputable& input, const Linear& layer) {
  const Tensor x = input.value.detach();
  Tensors low_ranks;
  for (const LoraAdapter& adapter : layer.adapters) {
    low_ranks.push_back(matmul_rounded(apply_dropout(x, adapter.dropout), adapter.a->value.to(x.scalar_type()).t()));
  }
  const Tensor y = linear_forward(x, weight_matrix(layer, x), low_ranks, layer);

  const bool trains = layer.weight->trained || !layer.adapters.empty();
  // Only weight gradients need the input, so a frozen layer does not save it.
  std::function<Tensor()> get_input = input.recompute;
  if (!trains || !get_input) get_input = [saved = trains ? x : Tensor()] { return saved; };
  const auto backward = [get_input, low_ranks, layer,
                         needs_input_gradient = input.value.requires_grad()](const Tensor& dy) {
    return linear_backward(dy, get_input(), low_ranks, layer, needs_input_gradient);
  };
  return with_backward(y, input.value, trains, backward);
}

Tensor embed(const Tensor& ids, const Weight& table) {
  return with_backward(table.value.index_select(0, ids), {}, table.trained, [ids, &table](const Tensor& dy) {
    table.gradient.index_add_(0, ids, dy.to(at::kFloat));
    return Tensor();
  });
}

}  // namespace trainyard
