#include "ops/cross_entropy.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

Tensor own_columns(const Tensor& hidden, const HeadMatrix& head) {
  return hidden.slice(1, 0, head.weight.value.size(1));
}

Tensor added_columns(const Tensor& hidden, const HeadMatrix& head) {
  return hidden.slice(1, head.weight.value.size(1));
}

Tensor add_low_rank(Tensor logits, const Tensor& hidden, const HeadMatrix& head) {
  if (head.low_rank != nullptr) {
    add_product(logits, added_columns(hidden, head), head.low_rank->value.to(hidden.scalar_type()).t());
  }
  return logits;
}

Tensor head_backward(const Tensor& logits_gradient, const Tensor& hidden, const HeadMatrix& head) {
  const auto through = [&](const Weight& part, const Tensor& columns) {
    if (part.trained) add_product(part.gradient, logits_gradient.t(), columns);
    return product(logits_gradient, part.value.to(hidden.scalar_type()));
  };
  if (head.low_rank == nullptr) return through(head.weight, hidden);
  return at::cat(
      {through(head.weight, own_columns(hidden, head)), through(*head.low_rank, added_columns(hidden, head))}, 1);
}

/// On the CPU they are fp32. On a GPU the time goes into moving them, so they have the operands' type, as in
/// transformers, and each row starts on a cache line.
Tensor chunk_logits(const Tensor& hidden, const Tensor& head) {
  if (!backend_of(hidden).has_mixed_matmul) return product_fp32(hidden, head.t());
  constexpr std::int64_t kLine = 64;
  const std::int64_t columns = head.size(0);
  Tensor logits = at::empty({hidden.size(0), (columns + kLine - 1) / kLine * kLine}, hidden.options());
  logits = logits.narrow(1, 0, columns);
  product_into(logits, hidden, head.t());
  return logits;
}

CrossEntropy chunk_cross_entropy(const Tensor& hidden, const HeadMatrix& head, const Tensor& targets,
                                 std::optional<double> gradient_scale) {
  const SoftmaxLoss loss = kernels_for(hidden).softmax_loss(
      add_low_rank(chunk_logits(own_columns(hidden, head), head.weight.value), hidden, head), targets, gradient_scale);
  CrossEntropy result{loss.losses, loss.hits};
  if (!gradient_scale) return result;

  const Tensor logits_gradient = loss.gradient.to(hidden.scalar_type());
  result.hidden_gradient = head_backward(logits_gradient, hidden, head);
  return result;
}

}  // namespace

Tensor head_logits(const Tensor& hidden, const HeadMatrix& head) {
  return add_low_rank(product_fp32(own_columns(hidden, head), head.weight.value.t()), hidden, head);
}

CrossEntropy head_cross_entropy(const Tensor& hidden, const HeadMatrix& head, const Tensor& targets,
                                std::optional<double> gradient_scale, std::int64_t chunk_rows) {
  // Equal chunks, so that the last is no sliver that reads the whole head for a few rows.
  const std::int64_t chunks = (hidden.size(0) + chunk_rows - 1) / chunk_rows;
  const Tensors hidden_chunks = hidden.detach().chunk(chunks);
  const Tensors target_chunks = targets.chunk(chunks);
  Tensors losses;
  Tensors hits;
  Tensors gradients;
  for (std::size_t i = 0; i < hidden_chunks.size(); ++i) {
    const CrossEntropy part = chunk_cross_entropy(hidden_chunks[i], head, target_chunks[i], gradient_scale);
    losses.push_back(part.losses);
    hits.push_back(part.hits);
    gradients.push_back(part.hidden_gradient);
  }
  return {at::cat(losses), at::cat(hits), gradient_scale ? at::cat(gradients) : Tensor()};
}

}  // namespace trainyard
