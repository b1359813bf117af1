#include "ops/linear.h"

#include <ATen/TensorOperators.h>

#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

Tensor columns_of(const Tensor& y, const Adapter& adapter) {
  return y.narrow(1, adapter.first_output, adapter.b->value.size(0));
}

/// `low_ranks` are each adapter's values between A and B.
Tensor outputs_of(const Tensor& x, const Tensor& matrix, const Tensors& low_ranks, const Linear& map) {
  const at::ScalarType type = x.scalar_type();
  if (map.adapters.empty() || type == at::kFloat) {
    Tensor y = product(x, matrix.t());
    if (map.bias != nullptr) y.add_(map.bias->value);
    for (std::size_t i = 0; i < low_ranks.size(); ++i) {
      const Adapter& adapter = map.adapters[i];
      add_product(columns_of(y, adapter), low_ranks[i], adapter.b->value.t(), adapter.scale);
    }
    return y;
  }
  // Added to an output that is already rounded to 16 bits, a young adapter's small values would be lost. So they come
  // first, and the matmul adds to them before it rounds.
  Tensor y = x.new_empty({x.size(0), matrix.size(0)});
  std::int64_t adapted = 0;
  for (const Adapter& adapter : map.adapters) adapted += adapter.b->value.size(0);
  if (adapted < y.size(1)) y.zero_();
  for (std::size_t i = 0; i < low_ranks.size(); ++i) {
    Tensor columns = columns_of(y, map.adapters[i]);
    product_into(columns, low_ranks[i], (map.adapters[i].b->value * map.adapters[i].scale).to(type).t());
  }
  add_product(y, x, matrix.t());
  return map.bias != nullptr ? y.add_(map.bias->value) : y;
}

void adapter_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const Tensor& low_rank,
                      const Adapter& adapter) {
  const at::ScalarType type = x.scalar_type();
  const Tensor dy_part = columns_of(dy, adapter);
  const Tensor d_low_rank = product(dy_part, adapter.b->value.to(type)).mul_(adapter.scale);
  if (adapter.b->trained) add_product(adapter.b->gradient, dy_part.t(), low_rank, adapter.scale);
  if (adapter.a->trained) add_product(adapter.a->gradient, d_low_rank.t(), drop(x, adapter.dropout));
  if (!dx.defined()) return;
  if (adapter.dropout.is_on()) {
    dx.add_(drop(product(d_low_rank, adapter.a->value.to(type)), adapter.dropout));
  } else {
    add_product(dx, d_low_rank, adapter.a->value.to(type));
  }
}

/// To be multiplied with `operand`. A quantized matrix is unpacked for each product, and never kept.
Tensor outputs_by_inputs(const Linear& map, const Tensor& operand) {
  Tensor matrix = map.weight->value.flatten(1);
  if (const std::int64_t columns = map.weight->quantized_columns; columns > 0) {
    matrix = kernels_for(operand).dequantize(matrix, operand.scalar_type()).view({-1, columns});
  }
  return map.transposed ? matrix.t() : matrix;
}

Tensor linear_backward(const Tensor& dy, const Tensor& x, const Tensors& low_ranks, const Linear& map,
                       bool hands_down) {
  Tensor dx = hands_down ? product(dy, outputs_by_inputs(map, dy)) : Tensor();
  if (map.weight->trained) {
    add_product(map.weight->gradient.flatten(1), (map.transposed ? x : dy).t(), map.transposed ? dy : x);
  }
  if (map.bias != nullptr && map.bias->trained) map.bias->gradient.add_(dy.sum(0, false, at::kFloat));
  for (std::size_t i = 0; i < map.adapters.size(); ++i) adapter_backward(dx, dy, x, low_ranks[i], map.adapters[i]);
  return dx;
}

}  // namespace

Tensor linear(const Remakable& input, const Linear& map) {
  const Tensor x = input.value.detach();
  Tensors low_ranks;
  for (const Adapter& adapter : map.adapters) {
    low_ranks.push_back(product(drop(x, adapter.dropout), adapter.a->value.to(x.scalar_type()).t()));
  }
  const Tensor y = outputs_of(x, outputs_by_inputs(map, x), low_ranks, map);

  const bool trains = map.weight->trained || !map.adapters.empty();
  // Only weights' gradients need the input, so a frozen map lets it go.
  std::function<Tensor()> recall = input.remake;
  if (!trains || !recall) recall = [kept = trains ? x : Tensor()] { return kept; };
  const auto backward = [recall, low_ranks, map, hands_down = input.value.requires_grad()](const Tensor& dy) {
    return linear_backward(dy, recall(), low_ranks, map, hands_down);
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
