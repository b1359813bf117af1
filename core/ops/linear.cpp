#include "ops/linear.h"

#include <ATen/ops/empty.h>

#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

Tensor adapter_columns(const Tensor& y, const LoraAdapter& adapter) {
  return y.narrow(1, adapter.first_output, adapter.b->value.size(0));
}

/// `low_ranks` has each adapter's scale·A·x.
Tensor linear_forward(const Tensor& x, const Tensor& matrix, const Tensors& low_ranks, const Linear& layer) {
  std::vector<Product> updates;
  for (std::size_t i = 0; i < low_ranks.size(); ++i) {
    const LoraAdapter& adapter = layer.adapters[i];
    updates.push_back({low_ranks[i], adapter.b->value.to(x.scalar_type()).t(), adapter.first_output});
  }
  Tensor y = at::empty({x.size(0), matrix.size(0)}, x.options());
  gemm(y, x, matrix.t(), {.extras = updates});
  return layer.bias != nullptr ? y.add_(layer.bias->value) : y;
}

/// Accumulates the adapter's gradients, and returns that of A·x.
Tensor adapter_backward(const Tensor& dy, const Tensor& x, const Tensor& low_rank, const LoraAdapter& adapter) {
  const Tensor dy_part = adapter_columns(dy, adapter);
  Tensor d_low_rank = matmul_rounded(dy_part, adapter.b->value.to(x.scalar_type()), adapter.scale);
  if (adapter.b->trained) gemm(adapter.b->gradient, dy_part.t(), low_rank, {.accumulate = true});
  if (adapter.a->trained) {
    gemm(adapter.a->gradient, d_low_rank.t(), apply_dropout(x, adapter.dropout), {.accumulate = true});
  }
  return d_low_rank;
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

Tensor input_gradient(const Tensor& dy, const Tensors& d_low_ranks, const Linear& layer) {
  const auto product_of = [&](std::size_t i) {
    return Product{d_low_ranks[i], layer.adapters[i].a->value.to(dy.scalar_type())};
  };
  std::vector<Product> updates;
  for (std::size_t i = 0; i < d_low_ranks.size(); ++i) {
    if (!layer.adapters[i].dropout.is_on()) updates.push_back(product_of(i));
  }
  const Tensor matrix = weight_matrix(layer, dy);
  Tensor dx = at::empty({dy.size(0), matrix.size(1)}, dy.options());
  gemm(dx, dy, matrix, {.extras = updates});
  // A product that dropout masks cannot join the matmul.
  for (std::size_t i = 0; i < d_low_ranks.size(); ++i) {
    if (!layer.adapters[i].dropout.is_on()) continue;
    const Product product = product_of(i);
    dx.add_(apply_dropout(matmul_rounded(product.a, product.b), layer.adapters[i].dropout));
  }
  return dx;
}

Tensor linear_backward(const Tensor& dy, const Tensor& x, const Tensors& low_ranks, const Linear& layer,
                       bool needs_input_gradient) {
  if (layer.weight->trained) {
    gemm(layer.weight->gradient.flatten(1), (layer.transposed ? x : dy).t(), layer.transposed ? dy : x,
         {.accumulate = true});
  }
  if (layer.bias != nullptr && layer.bias->trained) layer.bias->gradient.add_(dy.sum(0, false, at::kFloat));
  Tensors d_low_ranks;
  for (std::size_t i = 0; i < layer.adapters.size(); ++i) {
    d_low_ranks.push_back(adapter_backward(dy, x, low_ranks[i], layer.adapters[i]));
  }
  return needs_input_gradient ? input_gradient(dy, d_low_ranks, layer) : Tensor();
}

}  // namespace

Tensor linear(const Recomputable& input, const Linear& layer) {
  const Tensor x = input.value.detach();
  Tensors low_ranks;
  for (const LoraAdapter& adapter : layer.adapters) {
    low_ranks.push_back(
        matmul_rounded(apply_dropout(x, adapter.dropout), adapter.a->value.to(x.scalar_type()).t(), adapter.scale));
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
