#include "nn/batch.h"

#include <ATen/ops/stack.h>
#include <algorithm>
#include <numeric>
#include "ops/elementwise.h"

namespace trainyard {
namespace {

std::vector<std::int64_t> dropout_keys(const MicroBatch& tokens, RandomKey step_key) {
  std::vector<std::int64_t> keys;
  for (std::size_t i = 0; i < tokens.samples.size(); ++i) {
    const RandomKey sample_key = step_key.with(tokens.samples[i]);
    for (std::int64_t position = 0; position < tokens.lengths[i]; ++position) {
      keys.push_back(static_cast<std::int32_t>(sample_key.with(position).bits()));
    }
  }
  return keys;
}

/// With longrope, each sample's own length chooses its frequencies, so that packing changes nothing.
Tensor frequencies(const RopeSettings& rope, const MicroBatch& tokens, at::Device device) {
  Tensor usual = to_device(rope.inv_freq, device).to(at::kFloat);
  if (rope.long_inv_freq.empty()) return usual;
  std::vector<std::int64_t> is_long;
  for (const std::int64_t length : tokens.lengths) {
    is_long.insert(is_long.end(), length, length > rope.original_max_positions ? 1 : 0);
  }
  return at::stack({usual, to_device(rope.long_inv_freq, device).to(at::kFloat)})
      .index_select(0, to_device(is_long, device))
      .unsqueeze(1);
}

void add_tokens(Batch& batch, const MicroBatch& tokens, const Decoder& decoder, at::ScalarType dtype,
                std::optional<RandomKey> step_key) {
  const at::Device device = batch.loss_rows.device();
  batch.samples = SampleBounds::of(tokens.lengths, device);
  batch.ids = to_device(tokens.ids, device);
  batch.positions = to_device(tokens.positions, device);
  for (const RopeSettings& rope : decoder.ropes) {
    const RopeCosSin exact = make_rope_cos_sin(batch.positions, frequencies(rope, tokens, device), at::kFloat);
    const auto scaled = [&](const Tensor& x) { return x.mul_(rope.scale).to(dtype); };
    batch.ropes.push_back({scaled(exact.cos), scaled(exact.sin)});
  }
  if (step_key) batch.dropout_keys = to_device(dropout_keys(tokens, *step_key), device).to(at::kInt);
}

void add_audio(Batch& batch, const MicroBatch& clips, const AudioEncoder& encoder, at::ScalarType dtype) {
  const at::Device device = batch.loss_rows.device();
  batch.features = to_device(clips.features, device).to(dtype).view({-1, encoder.num_features});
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

Batch make_batch(const MicroBatch& packed, const ModelSpec& model, Precision precision, at::Device device,
                 std::optional<RandomKey> step_key) {
  if (packed.lengths.empty()) return {};
  Batch batch{.rows = std::reduce(packed.lengths.begin(), packed.lengths.end()),
              .samples = {.lengths = packed.lengths},
              .loss_rows = to_device(packed.loss_rows, device),
              .targets = to_device(packed.targets, device),
              .loss_samples = to_device(packed.loss_samples, device)};
  for (const auto& [name, values] : packed.columns) batch.columns[name] = to_device(values, device);
  if (!packed.ids.empty()) add_tokens(batch, packed, model.decoder(), scalar_type(precision), step_key);
  if (!packed.features.empty()) add_audio(batch, packed, model.audio()->encoder, scalar_type(precision));
  if (!packed.pixels.empty()) batch.pixels = to_device(packed.pixels, device).view({batch.rows, -1});
  return batch;
}

Batch make_shared_batch(const MicroBatch& packed, const ModelSpec& model, Precision precision, at::Device device) {
  // With longrope, a prefix's values depend on the length of its sequence.
  const bool has_longrope =
      std::ranges::any_of(model.decoder().ropes, [](const RopeSettings& rope) { return !rope.long_inv_freq.empty(); });
  std::vector<std::int64_t> row_of_token;
  std::vector<std::int64_t> token_of_row;
  std::span<const std::int64_t> previous;
  for (const std::int64_t length : packed.lengths) {
    const std::int64_t first = std::ssize(row_of_token);
    const auto ids = std::span(packed.ids).subspan(first, length);
    const std::int64_t common = has_longrope ? 0 : std::ranges::mismatch(ids, previous).in1 - ids.begin();
    for (std::int64_t i = 0; i < length; ++i) {
      row_of_token.push_back(i < common ? row_of_token[first - std::ssize(previous) + i] : std::ssize(token_of_row));
      if (i >= common) token_of_row.push_back(first + i);
    }
    previous = ids;
  }
  if (token_of_row.size() == row_of_token.size()) return make_batch(packed, model, precision, device, std::nullopt);

  MicroBatch rows = packed;
  for (const auto list : {&MicroBatch::ids, &MicroBatch::positions}) {
    (rows.*list).clear();
    for (const std::int64_t token : token_of_row) (rows.*list).push_back((packed.*list)[token]);
  }
  for (std::int64_t& row : rows.loss_rows) row = row_of_token[row];
  Batch batch = make_batch(rows, model, precision, device, std::nullopt);
  batch.rows = std::ssize(token_of_row);
  batch.shared = {to_device(row_of_token, device), to_device(token_of_row, device)};
  return batch;
}

}  // namespace trainyard
