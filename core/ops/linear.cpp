#include "ops/linear.h"

#include <ATen/ops/empty.h>

#include <ATen/TensorOperators.h>
#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "ops/dora.h"

namespace trainyard {
namespace {

Tensor adapter_columns(const Tensor& y, const LoraAdapter& adapter) {
  return y.narrow(1, adapter.first_output, adapter.b->value.size(0));
}

Tensor adapter_rows(const Tensor& matrix, const LoraAdapter& adapter) {
  return matrix.narrow(0, adapter.first_output, adapter.b->value.size(0));
}

/// What the forward pass saves of each adapter.
struct Saved {
  Tensors low_ranks;            ///< scale·A·x.
  std::vector<DoraSaved> dora;  ///< Empty for plain LoRA.
};

bool uses_dora(const Linear& layer) { return !layer.adapters.empty() && layer.adapters.front().magnitude != nullptr; }

Tensor linear_forward(const Tensor& x, const Tensor& matrix, const Linear& layer, Saved& saved) {
  const bool dora = uses_dora(layer);
  std::vector<Product> updates;
  for (std::size_t i = 0; i < layer.adapters.size(); ++i) {
    const LoraAdapter& adapter = layer.adapters[i];
    if (dora && adapter.dropout.is_on()) continue;
    updates.push_back({saved.low_ranks[i], adapter.b->value.to(x.scalar_type()).t(), adapter.first_output});
  }
  // DoRA's gains are so close to 1 that they would not change an output already rounded to 16 bits.
  const Tensor y = at::empty({x.size(0), matrix.size(0)}, x.options().dtype(dora ? at::kFloat : x.scalar_type()));
  gemm(y, x, matrix.t(), {.extras = updates});
  for (std::size_t i = 0; dora && i < layer.adapters.size(); ++i) {
    const LoraAdapter& adapter = layer.adapters[i];
    saved.dora.push_back(
        dora_forward(adapter_columns(y, adapter), x, adapter_rows(matrix, adapter), saved.low_ranks[i], adapter));
  }
  if (layer.bias != nullptr) y.add_(layer.bias->value);
  return dora ? y.to(x.scalar_type()) : y;
}

/// Accumulates the adapter's gradients, and returns that of A·x.
Tensor adapter_backward(const Tensor& dy_part, const Tensor& x, const Tensor& low_rank, const LoraAdapter& adapter) {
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

/// The gradients that reach a layer's input.
struct Gradients {
  Tensor product;     ///< Of W·x.
  Tensors low_ranks;  ///< Of each adapter's A·x̃, where x̃ is its input after dropout.
  Tensors dropped;    ///< Of each adapter's W·x̃. Only DoRA with dropout has these.
};

Tensor input_gradient(const Gradients& gradients, const Linear& layer) {
  const Tensor& dy = gradients.product;
  const auto product_of = [&](std::size_t i) {
    return Product{gradients.low_ranks[i], layer.adapters[i].a->value.to(dy.scalar_type())};
  };
  std::vector<Product> updates;
  for (std::size_t i = 0; i < layer.adapters.size(); ++i) {
    if (!layer.adapters[i].dropout.is_on()) updates.push_back(product_of(i));
  }
  const Tensor matrix = weight_matrix(layer, dy);
  Tensor dx = at::empty({dy.size(0), matrix.size(1)}, dy.options());
  gemm(dx, dy, matrix, {.extras = updates});
  // A product that dropout masks cannot join the matmul.
  for (std::size_t i = 0; i < layer.adapters.size(); ++i) {
    const LoraAdapter& adapter = layer.adapters[i];
    if (!adapter.dropout.is_on()) continue;
    const Product product = product_of(i);
    const Tensor d_dropped = matmul_rounded(product.a, product.b);
    if (uses_dora(layer)) gemm(d_dropped, gradients.dropped[i], adapter_rows(matrix, adapter), {.accumulate = true});
    dx.add_(apply_dropout(d_dropped, adapter.dropout));
  }
  return dx;
}

Gradients dora_gradients(const Tensor& dy, const Tensor& x, const Saved& saved, const Linear& layer) {
  Gradients gradients{.product = dy.clone(at::MemoryFormat::Contiguous), .dropped = Tensors(layer.adapters.size())};
  for (std::size_t i = 0; i < layer.adapters.size(); ++i) {
    const LoraAdapter& adapter = layer.adapters[i];
    Tensor d_directions = adapter_columns(gradients.product, adapter);
    const Tensor gains = dora_backward(d_directions, saved.dora[i], adapter);
    if (adapter.dropout.is_on()) {
      gradients.dropped[i] = d_directions.clone(at::MemoryFormat::Contiguous).mul_(gains - 1);
      d_directions = d_directions.clone(at::MemoryFormat::Contiguous);
    }
    gradients.low_ranks.push_back(adapter_backward(d_directions.mul_(gains), x, saved.low_ranks[i], adapter));
  }
  return gradients;
}

Gradients lora_gradients(const Tensor& dy, const Tensor& x, const Saved& saved, const Linear& layer) {
  Gradients gradients{.product = dy};
  for (std::size_t i = 0; i < layer.adapters.size(); ++i) {
    const LoraAdapter& adapter = layer.adapters[i];
    gradients.low_ranks.push_back(adapter_backward(adapter_columns(dy, adapter), x, saved.low_ranks[i], adapter));
  }
  return gradients;
}

Tensor linear_backward(const Tensor& dy, const Tensor& x, const Saved& saved, const Linear& layer,
                       bool needs_input_gradient) {
  if (layer.weight->trained) {
    gemm(layer.weight->gradient.flatten(1), (layer.transposed ? x : dy).t(), layer.transposed ? dy : x,
         {.accumulate = true});
  }
  if (layer.bias != nullptr && layer.bias->trained) layer.bias->gradient.add_(dy.sum(0, false, at::kFloat));
  const Gradients gradients = (uses_dora(layer) ? dora_gradients : lora_gradients)(dy, x, saved, layer);
  return needs_input_gradient ? input_gradient(gradients, layer) : Tensor();
}

}  // namespace

Tensor linear(const Recomputable& input, const Linear& layer) {
  const Tensor x = input.value.detach();
  Saved saved;
  for (const LoraAdapter& adapter : layer.adapters) {
    saved.low_ranks.push_back(
        matmul_rounded(apply_dropout(x, adapter.dropout), adapter.a->value.to(x.scalar_type()).t(), adapter.scale));
  }
  const Tensor y = linear_forward(x, weight_matrix(layer, x), layer, saved);

  const bool trains = layer.weight->trained || !layer.adapters.empty();
  // Only weight gradients need the input, so a frozen layer does not save it.
  std::function<Tensor()> get_input = input.recompute;
  if (!trains || !get_input) get_input = [kept = trains ? x : Tensor()] { return kept; };
  const auto backward = [get_input, saved, layer,
                         needs_input_gradient = input.value.requires_grad()](const Tensor& dy) {
    return linear_backward(dy, get_input(), saved, layer, needs_input_gradient);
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
