#include "ops/cross_entropy.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include "ops/autograd.h"
#include "ops/kernels/kernels.h"
#include "ops/product.h"

namespace trainyard {
namespace {

/// On the processor they are fp32. On a card the time goes into moving them, so they have the operands' type, as in
/// transformers, and each row starts on a cache line.
Tensor chunk_logits(const Tensor& hidden, const Tensor& head) {
  if (!hidden.is_cuda()) return product_fp32(hidden, head.t());
  constexpr std::int64_t kLine = 64;
  const std::int64_t columns = head.size(0);
  Tensor logits = at::empty({hidden.size(0), (columns + kLine - 1) / kLine * kLine}, hidden.options());
  logits = logits.narrow(1, 0, columns);
  return at::mm_out(logits, hidden, head.t());
}

CrossEntropy chunk_cross_entropy(const Tensor& hidden, const Weight& head, const Tensor& targets,
                                 std::optional<double> gradient_scale) {
  const SoftmaxLoss loss = kernels_for(hidden).softmax_loss(chunk_logits(hidden, head.value), targets, gradient_scale);
  CrossEntropy result{loss.losses, loss.hits};
  if (!gradient_scale) return result;

  const Tensor logits_gradient = loss.gradient.to(hidden.scalar_type());
  result.hidden_gradient = product(logits_gradient, head.value);
  if (head.trained) add_product(head.gradient, logits_gradient.t(), hidden);
  return result;
}

}  // namespace

CrossEntropy head_cross_entropy(const Tensor& hidden, const Weight& head, const Tensor& targets,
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
