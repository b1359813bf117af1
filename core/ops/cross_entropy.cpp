#include "ops/cross_entropy.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

Tensor base_columns(const Tensor& hidden, const HeadWeights& head) {
  return hidden.slice(1, 0, head.weight.value.size(1));
}

Tensor lora_columns(const Tensor& hidden, const HeadWeights& head) {
  return hidden.slice(1, head.weight.value.size(1));
}

Tensor fill_logits(const Tensor& logits, const Tensor& hidden, const HeadWeights& head) {
  if (head.lora_b == nullptr) {
    gemm(logits, hidden, head.weight.value.t(), {.scale = head.scale});
  } else {
    const Product update{lora_columns(hidden, head), head.lora_b->value.to(hidden.scalar_type()).t()};
    gemm(logits, base_columns(hidden, head), head.weight.value.t(), {.scale = head.scale, .extras = {&update, 1}});
  }
  return logits;
}

Tensor weighted_rows(const Tensor& rows, const Tensor& weights) {
  return weights.defined() ? rows.mul(weights.unsqueeze(1)).to(rows.scalar_type()) : rows;
}

CrossEntropy chunk_cross_entropy(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                                 std::optional<double> gradient_scale, const Tensor& row_weights) {
  const std::int64_t columns = head.weight.value.size(0);
  const at::ScalarType dtype = hidden.scalar_type();
  // Each row is aligned to a cache line.
  constexpr std::int64_t kLine = 64;
  const Tensor logits = at::empty({hidden.size(0), (columns + kLine - 1) / kLine * kLine},
                                  hidden.options().dtype(backend_of(hidden).has_fp32_logits ? at::kFloat : dtype));
  // The matmuls of the backward pass need the gradient of the unscaled logits.
  if (gradient_scale) *gradient_scale *= head.scale;
  const SoftmaxLoss loss = kernels_for(hidden).softmax_loss(fill_logits(logits.narrow(1, 0, columns), hidden, head),
                                                            targets, head.softcap, gradient_scale, dtype);
  return {loss.losses, loss.correct,
          gradient_scale ? head_backward(loss.gradient, hidden, head, row_weights) : Tensor()};
}

CrossEntropy in_chunks(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                       std::optional<double> gradient_scale, std::int64_t chunk_rows, const Tensor& row_weights) {
  const std::int64_t chunks = chunk_count(hidden.size(0), chunk_rows);
  const Tensors hidden_chunks = hidden.detach().chunk(chunks);
  const Tensors target_chunks = targets.chunk(chunks);
  const Tensors weight_chunks = row_weights.defined() ? row_weights.chunk(chunks) : Tensors(chunks);
  Tensors losses;
  Tensors correct;
  Tensors gradients;
  for (std::size_t i = 0; i < hidden_chunks.size(); ++i) {
    const CrossEntropy part =
        chunk_cross_entropy(hidden_chunks[i], head, target_chunks[i], gradient_scale, weight_chunks[i]);
    losses.push_back(part.losses);
    correct.push_back(part.correct);
    gradients.push_back(part.hidden_gradient);
  }
  return {at::cat(losses), at::cat(correct), gradient_scale ? at::cat(gradients) : Tensor()};
}

}  // namespace

Tensor head_logits(const Tensor& hidden, const HeadWeights& head) {
  const Tensor logits = at::empty({hidden.size(0), head.weight.value.size(0)}, hidden.options().dtype(at::kFloat));
  fill_logits(logits, hidden, head);
  return head.softcap > 0 ? logits.div_(head.softcap).tanh_().mul_(head.softcap) : logits;
}

// The weights go on the hidden states and their gradient, which are far smaller than the logits.
Tensor head_backward(const Tensor& logits_gradient, const Tensor& hidden, const HeadWeights& head,
                     const Tensor& row_weights) {
  const auto backward_through = [&](const Weight& part, const Tensor& columns) {
    if (part.trained) {
      gemm(part.gradient, logits_gradient.t(), weighted_rows(columns, row_weights), {.accumulate = true});
    }
    return weighted_rows(matmul_rounded(logits_gradient, part.value.to(hidden.scalar_type())), row_weights);
  };
  if (head.lora_b == nullptr) return backward_through(head.weight, hidden);
  return at::cat({backward_through(head.weight, base_columns(hidden, head)),
                  backward_through(*head.lora_b, lora_columns(hidden, head))},
                 1);
}

CrossEntropy head_cross_entropy(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                                std::optional<double> gradient_scale, std::int64_t chunk_rows) {
  return in_chunks(hidden, head, targets, gradient_scale, chunk_rows, {});
}

CrossEntropy weighted_cross_entropy(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                                    double gradient_scale, std::int64_t chunk_rows, const RowWeights& weights) {
  if (!head.weight.trained && (head.lora_b == nullptr || !head.lora_b->trained)) {
    CrossEntropy result = head_cross_entropy(hidden, head, targets, gradient_scale, chunk_rows);
    result.hidden_gradient.mul_(weights.of(result.losses).unsqueeze(1));
    return result;
  }
  const Tensor losses = weights.depend_on_losses
                            ? head_cross_entropy(hidden, head, targets, std::nullopt, chunk_rows).losses
                            : targets.new_zeros(targets.sizes(), at::kFloat);
  return in_chunks(hidden, head, targets, gradient_scale, chunk_rows, weights.of(losses));
}

}  // namespace trainyard
