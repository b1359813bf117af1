#include "ops/cross_entropy.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/full_like.h>

#include "ops/autograd.h"
#include "ops/product.h"

namespace trainyard {
namespace {

CrossEntropy chunk_cross_entropy(const Tensor& hidden, const Weight& head, const Tensor& targets,
                                 std::optional<double> gradient_scale) {
  // One buffer holds in turn the logits, their exponentials and their gradient.
  const Tensor buffer = product_fp32(hidden, head.value.t());
  const Tensor target_columns = targets.unsqueeze(1);
  const auto [largest, guesses] = buffer.max(1, true);
  const Tensor target_logits = buffer.sub_(largest).gather(1, target_columns);
  const Tensor sums = buffer.exp_().sum(1, true);
  CrossEntropy result{sums.log().sub_(target_logits).squeeze(1), guesses.squeeze(1).eq(targets)};
  if (!gradient_scale) return result;

  buffer.mul_(sums.reciprocal().mul_(*gradient_scale));
  buffer.scatter_add_(1, target_columns, at::full_like(target_logits, -*gradient_scale));
  const Tensor logits_gradient = buffer.to(hidden.scalar_type());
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
