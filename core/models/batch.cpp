#include "models/batch.h"

#include <ATen/ops/tensor.h>

#include <numeric>

namespace trainyard {
namespace {

std::vector<std::int64_t> token_keys(const MicroBatch& tokens, RandomKey step_key) {
  std::vector<std::int64_t> keys;
  for (std::size_t i = 0; i < tokens.samples.size(); ++i) {
    const RandomKey sample_key = step_key.with(tokens.samples[i]);
    for (std::int64_t position = 0; position < tokens.lengths[i]; ++position) {
      keys.push_back(static_cast<std::int32_t>(sample_key.with(position).bits()));
    }
  }
  return keys;
}

}  // namespace

at::ScalarType scalar_type(Precision precision) {
  if (precision == Precision::kFp16) return at::kHalf;
  return precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat;
}

Batch make_batch(const MicroBatch& tokens, const Plan& plan, at::Device device, std::optional<RandomKey> step_key) {
  if (tokens.lengths.empty()) return {};
  std::vector<std::int64_t> offsets(tokens.lengths.size() + 1);
  std::partial_sum(tokens.lengths.begin(), tokens.lengths.end(), offsets.begin() + 1);

  Batch batch{.rows = std::ssize(tokens.ids),
              .samples = {tokens.lengths, to_device(offsets, device).to(at::kInt)},
              .ids = to_device(tokens.ids, device),
              .positions = to_device(tokens.positions, device),
              .loss_rows = to_device(tokens.loss_rows, device),
              .targets = to_device(tokens.targets, device),
              .loss_samples = to_device(tokens.loss_samples, device)};
  if (const std::vector<float>& frequencies = plan.model.decoder.rotary_frequencies; !frequencies.empty()) {
    batch.rotation =
        make_rotation(batch.positions, at::tensor(frequencies, at::kFloat).to(device), scalar_type(plan.precision));
  }
  if (step_key) batch.dropout_keys = to_device(token_keys(tokens, *step_key), device).to(at::kInt);
  return batch;
}

}  // namespace trainyard
