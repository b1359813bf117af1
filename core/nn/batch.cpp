#include "nn/batch.h"

#include <algorithm>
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

void add_tokens(Batch& batch, const MicroBatch& tokens, const Plan& plan, std::optional<RandomKey> step_key) {
  const at::Device device = batch.loss_rows.device();
  batch.samples = SampleBounds::of(tokens.lengths, device);
  batch.ids = to_device(tokens.ids, device);
  batch.positions = to_device(tokens.positions, device);
  if (const Decoder& decoder = plan.model.decoder(); !decoder.rotary_frequencies.empty()) {
    const Tensor frequencies = to_device(decoder.rotary_frequencies, device).to(at::kFloat);
    const Rotation exact = make_rotation(batch.positions, frequencies, at::kFloat);
    const auto scaled = [&](const Tensor& x) { return x.mul_(decoder.rotary.scale).to(scalar_type(plan.precision)); };
    batch.rotation = {scaled(exact.cos), scaled(exact.sin)};
  }
  if (step_key) batch.dropout_keys = to_device(token_keys(tokens, *step_key), device).to(at::kInt);
}

void add_audio(Batch& batch, const MicroBatch& clips, const Plan& plan) {
  const at::Device device = batch.loss_rows.device();
  const AudioEncoder& encoder = plan.model.audio()->encoder;
  batch.features = to_device(clips.features, device).to(scalar_type(plan.precision)).view({-1, encoder.inputs});
  batch.feature_rows = clips.feature_rows;
  std::vector<std::int64_t> frames = clips.feature_rows;
  for (std::int64_t& count : frames) count = FeatureSettings{.kind = encoder.kind}.frames(count);
  batch.frames = SampleBounds::of(frames, device);
}

}  // namespace

at::ScalarType scalar_type(Precision precision) {
  if (precision == Precision::kFp16) return at::kHalf;
  return precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat;
}

Batch make_batch(const MicroBatch& packed, const Plan& plan, at::Device device, std::optional<RandomKey> step_key) {
  if (packed.lengths.empty()) return {};
  Batch batch{.rows = std::reduce(packed.lengths.begin(), packed.lengths.end()),
              .samples = {.lengths = packed.lengths},
              .loss_rows = to_device(packed.loss_rows, device),
              .targets = to_device(packed.targets, device),
              .loss_samples = to_device(packed.loss_samples, device)};
  if (!packed.ids.empty()) add_tokens(batch, packed, plan, step_key);
  if (!packed.features.empty()) add_audio(batch, packed, plan);
  if (!packed.pixels.empty()) batch.pixels = to_device(packed.pixels, device).view({batch.rows, -1});
  return batch;
}

}  // namespace trainyard
