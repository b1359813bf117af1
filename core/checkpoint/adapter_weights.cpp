#include "checkpoint/adapter_weights.h"

#include <ATen/ops/zeros.h>

#include <algorithm>

#include "model/source/peft_names.h"

namespace trainyard {

Tensor AdapterWeights::read(const TensorSpec& tensor, Range range) const {
  const StoredTensor& stored = *adapter_.find(tensor.name);
  if (!is_experts_b(tensor) || stored.shape == tensor.shape) return read_elements(adapter_.files(), stored, range);
  if (reordered_name_ != tensor.name) {
    const Tensor whole = read_elements(adapter_.files(), stored, {0, stored.elements()});
    reordered_ = whole.view({-1, tensor.shape.front()}).t().flatten();
    reordered_name_ = tensor.name;
  }
  return reordered_.slice(0, range.begin, range.end).clone();
}

Tensor to_peft_layout(const TensorSpec& tensor, const Tensor& values) {
  return (is_experts_b(tensor) ? values.permute({1, 2, 0}) : values).contiguous().view(shape_in_peft(tensor));
}

Tensor initial_magnitudes(const ModelSpec& spec, TensorId magnitude, Range range,
                          const std::function<Tensor(TensorId, Range)>& rows) {
  constexpr std::int64_t kPieceElements = 1 << 20;
  const std::vector<AdapterSpec> adapters = spec.adapters();
  const AdapterSpec& adapter = *std::ranges::find(adapters, std::optional(magnitude), &AdapterSpec::magnitude);
  const std::vector<std::int64_t>& shape = spec.tensors[adapter.base].shape;
  const Range needed = adapter.transposed ? Range{0, shape.front()} : range;
  const std::int64_t step = std::max<std::int64_t>(1, kPieceElements / shape.back());
  const Tensor squares = at::zeros({spec.tensors[magnitude].elements()}, at::kFloat);
  for (std::int64_t first = needed.begin; first < needed.end; first += step) {
    const Range piece = needed.overlap({first, first + step});
    const Tensor values = rows(adapter.base, piece).square_();
    if (adapter.transposed) {
      squares.add_(values.sum(0));
    } else {
      squares.slice(0, piece.begin, piece.end).copy_(values.sum(1));
    }
  }
  return squares.slice(0, range.begin, range.end).sqrt();
}

}  // namespace trainyard
