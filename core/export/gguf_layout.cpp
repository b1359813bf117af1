#include "export/gguf_layout.h"

#include <ATen/ops/tensor.h>

#include <utility>

namespace trainyard::gguf {
namespace {

Tensor transposed_as(const Tensor& values, const TensorMapping& mapping) {
  return mapping.transposed ? values.transpose(-2, -1) : values;
}

Tensor order_of(const TensorMapping& mapping) { return at::tensor(at::IntArrayRef(mapping.order), at::kLong); }

}  // namespace

ModelWeights folded(const ModelWeights& original, const Layout& layout) {
  return {layout.spec, [rows = original.rows, folds = layout.folds](TensorId tensor, Range range) {
            const Fold& fold = folds[tensor];
            Tensor values = rows(fold.source, range);
            if (fold.shift != 0) values.add_(fold.shift);
            if (fold.scale != 1) values.mul_(fold.scale);
            return values;
          }};
}

std::vector<std::int64_t> stored_shape(const TensorSpec& tensor, const TensorMapping& mapping) {
  std::vector<std::int64_t> shape = tensor.shape;
  if (mapping.transposed) std::swap(shape[shape.size() - 2], shape.back());
  if (!mapping.order.empty()) shape[mapping.dim] = std::ssize(mapping.order);
  return shape;
}

bool keeps_rows(const TensorSpec& tensor, const TensorMapping& mapping) {
  return (!mapping.transposed || tensor.shape.size() > 2) && (mapping.order.empty() || mapping.dim > 0);
}

Tensor to_file(const Tensor& values, const TensorMapping& mapping) {
  Tensor stored = transposed_as(values, mapping);
  if (!mapping.order.empty()) stored = stored.index_select(mapping.dim, order_of(mapping));
  return mapping.negative_exp ? stored.exp().neg_() : stored;
}

void copy_from_file(const Tensor& stored, const TensorMapping& mapping, const Tensor& values) {
  const Tensor found = mapping.negative_exp ? stored.neg().log_() : stored;
  if (mapping.order.empty()) {
    transposed_as(values, mapping).copy_(found);
  } else {
    transposed_as(values, mapping).index_copy_(mapping.dim, order_of(mapping), found);
  }
}

}  // namespace trainyard::gguf
