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

Tensor add_lora_logits(Tensor logits, const Tensor& hidden, const HeadWeights& head) {
  if (head.lora_b != nullptr) {
    add_matmul(logits, lora_columns(hidden, head), head.lora_b->value.to(hidden.scalar_type()).t());
  }
  return logits;
}

Tensor head_backward(const Tensor& logits_gradient, const Tensor& hidden, const HeadWeights& head) {
  const auto backward_through = [&](const Weight& part, const Tensor& columns) {
    if (part.trained) add_matmul(part.gradient, logits_gradient.t(), columns);
    return matmul_rounded(logits_gradient, part.value.to(hidden.scalar_type()));
  };
  if (head.lora_b == nullptr) return backward_through(head.weight, hidden);
  return at::cat({backward_through(head.weight, base_columns(hidden, head)),
                  backward_through(*head.lora_b, lora_columns(hidden, head))},
                 1);
}

/// On the CPU the logits are fp32. On a GPU they are bound by memory bandwidth, so they keep the operands' dtype, as in
/// transformers, and each row is aligned to a cache line.
Tensor chunk_logits(const Tensor& hidden, const Tensor& head) {
  if (!backend_of(hidden).has_mixed_matmul) return matmul_fp32(hidden, head.t());
  constexpr std::int64_t kLine = 64;
  const std::int64_t columns = head.size(0);
  Tensor logits = at::empty({hidden.size(0), (columns + kLine - 1) / kLine * kLine}, hidden.options());
  logits = logits.narrow(1, 0, columns);
  matmul_into(logits, hidden, head.t());
  return logits;
}

CrossEntropy chunk_cross_entropy(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                                 std::optional<double> gradient_scale) {
  const SoftmaxLoss loss = kernels_for(hidden).softmax_loss(
      add_lora_logits(chunk_logits(base_columns(hidden, head), head.weight.value), hidden, head), targets,
      gradient_scale);
  CrossEntropy result{loss.losses, loss.correct};
  if (!gradient_scale) return result;

  const Tensor logits_gradient = loss.gradient.to(hidden.scalar_type());
  result.hidden_gradient = head_backward(logits_gradient, hidden, head);
  return result;
}

}  // namespace

Tensor head_logits(const Tensor& hidden, const HeadWeights& head) {
  return add_lora_logits(matmul_fp32(base_columns(hidden, head), head.weight.value.t()), hidden, head);
}

CrossEntropy head_cross_entropy(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                                std::optional<double> gradient_scale, std::int64_t chunk_rows) {
  // Equal chunks, so that a tiny last chunk does not read the whole head for a few rows.
  const std::int64_t chunks = (hidden.size(0) + chunk_rows - 1) / chunk_rows;
  const Tensors hidden_chunks = hidden.detach().chunk(chunks);
  const Tensors target_chunks = targets.chunk(chunks);
  Tensors losses;
  Tensors correct;
  Tensors gradients;
  for (std::size_t i = 0; i < hidden_chunks.size(); ++i) {
    const CrossEntropy part = chunk_cross_entropy(hidden_chunks[i], head, target_chunks[i], gradient_scale);
    losses.push_back(part.losses);
    correct.push_back(part.correct);
    gradients.push_back(part.hidden_gradient);
  }
  return {at::cat(losses), at::cat(correct), gradient_scale ? at::cat(gradients) : Tensor()};
}

}  // namespace trainyard
