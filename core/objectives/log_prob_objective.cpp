#include "objectives/log_prob_objective.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/ones_like.h>

namespace trainyard {

Terms LogProbObjective::score(const Head& head, const Tensors& inputs, const Batch& batch,
                              std::optional<double> gradient_scale) const {
  const auto& language = dynamic_cast<const LanguageHead&>(head);
  const Tensor hidden = language.hidden_states(inputs, batch);
  const HeadWeights weights = language.weights().at_temperature(temperature());
  const std::int64_t chunk_rows = backend_of(hidden).logits_rows(weights.weight.value.size(0));
  const auto log_probs_of = [](const Tensor& losses) { return losses.to(at::kDouble).neg(); };
  if (!gradient_scale) {
    return terms(log_probs_of(head_cross_entropy(hidden, weights, batch.targets, {}, chunk_rows).losses), batch);
  }

  const auto slopes = [&](const Tensor& losses) {
    const at::AutoGradMode graph(true);
    const Tensor leaf = losses.detach().requires_grad_();
    const Tensor sample_losses = terms(log_probs_of(leaf), batch).losses;
    run_backward({sample_losses}, {at::ones_like(sample_losses)});
    return leaf.grad();
  };
  const CrossEntropy result = weighted_cross_entropy(hidden, weights, batch.targets, *gradient_scale, chunk_rows,
                                                     {slopes, !has_constant_slopes()});
  run_backward({hidden}, {result.hidden_gradient});
  return terms(log_probs_of(result.losses), batch);
}

}  // namespace trainyard
