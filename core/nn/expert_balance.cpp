#include "nn/expert_balance.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/searchsorted.h>

#include "model/parts/part.h"

namespace trainyard {
namespace {

/// Unlike bincount, it needs no host sync. The sums are integers, so their order does not matter.
Tensor count_each(const Tensor& values, std::int64_t end) {
  return values.new_zeros({end}).index_add_(0, values, at::ones_like(values));
}

Tensor& tally_of(Tallies& tallies, const char* name, at::IntArrayRef shape, const Tensor& like) {
  Tensor& tally = tallies[name];
  if (!tally.defined()) tally = like.new_zeros(shape);
  return tally;
}

}  // namespace

Tensor with_balance_loss(const Tensor& probabilities, const Tensor& chosen, const LayerPass& pass) {
  const Batch& batch = pass.batch;
  const double scale = pass.modules.net.decoder.balance_loss * batch.gradient_scale * batch.block_loss_factor;
  if (batch.tallies == nullptr && scale == 0) return probabilities;

  const std::int64_t experts = probabilities.size(1);
  const std::int64_t samples = std::ssize(batch.samples.lengths);
  const Tensor& offsets = batch.samples.offsets;
  const Tensor sample_of_token =
      at::searchsorted(offsets.slice(0, 1), at::arange(batch.samples.total(), offsets.options()),
                       /*out_int32=*/false, /*right=*/true);
  const Tensor load =
      count_each(batch.shared.to_tokens(chosen).add(sample_of_token.unsqueeze(1), experts).flatten(), samples * experts)
          .view({samples, -1});
  // The loss is linear in the probabilities. These are its slopes, one per sample and expert.
  const Tensor factors = count_each(batch.loss_samples, samples) / offsets.diff().to(at::kFloat).square_();
  const auto layers = static_cast<double>(parts_of<ExpertsSpec>(pass.modules.spec).size());
  const Tensor slopes = (load * factors.unsqueeze(1)).mul_(static_cast<double>(experts) / layers);

  if (batch.tallies != nullptr) {
    const Tensor loss =
        slopes.index_select(0, sample_of_token).mul_(batch.shared.to_tokens(probabilities.detach())).sum(at::kDouble);
    tally_of(*batch.tallies, kBalanceLossTally, {}, loss).add_(loss);
    const auto layer = static_cast<std::int64_t>(pass.index);
    tally_of(*batch.tallies, kExpertLoadTally, {std::ssize(pass.modules.net.layers), experts}, load)[layer].add_(
        load.sum(0));
  }
  if (scale == 0) return probabilities;
  return with_backward(
      probabilities.detach(), probabilities, false, [=, rows = batch.shared.row_of_token](const Tensor& gradient) {
        const Tensor by_token = slopes.index_select(0, sample_of_token);
        return rows.defined() ? gradient.index_add(0, rows, by_token, scale) : gradient.add(by_token, scale);
      });
}

}  // namespace trainyard
