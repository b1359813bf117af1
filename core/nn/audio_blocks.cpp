#include "nn/audio_blocks.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>

#include <cmath>

#include "ops/conv1d.h"
#include "ops/linear.h"
#include "ops/norm.h"

namespace trainyard {
namespace {

struct Parts {
  const AudioSpec& audio;
  const Weights& weights;

  [[nodiscard]] Tensor normalize(const Tensor& x, const NormSpec& norm) const {
    return layer_norm(x, weights[norm.weight], weights[*norm.bias], audio.encoder.norm_eps);
  }

  [[nodiscard]] Tensor project(const Tensor& x, const LinearSpec& part) const {
    return linear(x, {&weights[part.weights.front()], part.biases.empty() ? nullptr : &weights[part.biases.front()]});
  }
};

/// From 0 in each clip.
Tensor frame_positions(const Batch& batch) {
  std::vector<std::int64_t> positions;
  for (const std::int64_t length : batch.frames.lengths) {
    for (std::int64_t frame = 0; frame < length; ++frame) positions.push_back(frame);
  }
  return to_device(positions, batch.features.device());
}

class Stem final : public Block {
 public:
  explicit Stem(Parts parts) : parts_(parts) {}

  [[nodiscard]] Tensors forward(const Tensors& /*inputs*/, const Batch& batch) const override {
    if (!batch.features.defined()) return {};
    return {parts_.audio.encoder.is_whisper() ? whisper(batch) : paraformer(batch)};
  }

 private:
  [[nodiscard]] Tensor whisper(const Batch& batch) const {
    Tensor x = batch.features;
    // The first convolution keeps the rows, and the second halves them.
    for (std::int64_t stride = 1; const LinearSpec& convolution : parts_.audio.convolutions) {
      const Tensor patches = patches_over_time(x, batch.feature_rows, AudioEncoder::kWhisperTaps, stride++);
      x = at::gelu(parts_.project(patches, convolution));
    }
    return x + embed(frame_positions(batch), parts_.weights[*parts_.audio.positions]);
  }

  [[nodiscard]] Tensor paraformer(const Batch& batch) const {
    const AudioEncoder& encoder = parts_.audio.encoder;
    const std::int64_t half = encoder.inputs / 2;
    const Tensor steps = at::arange(half, batch.features.options().dtype(at::kFloat));
    const Tensor frequencies = (steps * (-std::log(10000.0) / static_cast<double>(half - 1))).exp();
    const Tensor angles = (frame_positions(batch) + 1).unsqueeze(1) * frequencies;
    return at::cat({angles.sin(), angles.cos()}, 1)
        .add_(batch.features, std::sqrt(encoder.width))
        .to(batch.features.scalar_type());
  }

  Parts parts_;
};

class EncoderLayer final : public Block {
 public:
  EncoderLayer(Parts parts, const EncoderLayerSpec& layer) : parts_(parts), layer_(layer) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    if (inputs.empty()) return {};
    Tensor x = attend(parts_.normalize(inputs.front(), layer_.attention_norm), batch);
    // Paraformer's first layer changes the width, and so has nothing to add to.
    if (x.size(1) == inputs.front().size(1)) x = x + inputs.front();
    const Tensor wide = parts_.project(parts_.normalize(x, layer_.mlp_norm), layer_.mlp_in);
    return {x + parts_.project(parts_.audio.encoder.is_whisper() ? at::gelu(wide) : wide.relu(), layer_.mlp_out)};
  }

 private:
  [[nodiscard]] Tensor attend(const Tensor& x, const Batch& batch) const {
    const AudioEncoder& encoder = parts_.audio.encoder;
    Tensors kinds;
    for (const LinearSpec& part : layer_.attention_in) kinds.push_back(parts_.project(x, part));
    const Tensor all = kinds.size() == 1 ? kinds.front() : at::cat(kinds, 1);
    const Tensor heads = all.view({x.size(0), 3 * encoder.heads, -1});
    Tensor out = parts_.project(packed_attention(heads, encoder.heads, batch.frames, kBothWays), layer_.attention_out);
    if (!layer_.memory) return out;
    const Tensor values = all.slice(1, 2 * encoder.width);
    return out + values + depthwise_over_time(values, batch.frames.lengths, parts_.weights[*layer_.memory]);
  }

  Parts parts_;
  const EncoderLayerSpec& layer_;
};

}  // namespace

std::vector<std::unique_ptr<Block>> build_encoder(const AudioSpec& audio, const Weights& weights) {
  const Parts parts{audio, weights};
  std::vector<std::unique_ptr<Block>> blocks;
  blocks.push_back(std::make_unique<Stem>(parts));
  for (const EncoderLayerSpec& layer : audio.layers) blocks.push_back(std::make_unique<EncoderLayer>(parts, layer));
  return blocks;
}

Tensor splice_audio(const Tensor& embeddings, const Tensor& frames, const AudioSpec& audio, const Weights& weights,
                    const Batch& batch) {
  // Each clip drops its own last frames that fill no token, so no result depends on the batch.
  std::vector<std::int64_t> used_frames;
  std::vector<std::int64_t> token_rows;
  std::int64_t first_frame = 0;
  std::int64_t first_row = 0;
  for (std::size_t sample = 0; sample < batch.frames.lengths.size(); ++sample) {
    const std::int64_t tokens = batch.frames.lengths[sample] / audio.stack;
    for (std::int64_t frame = 0; frame < tokens * audio.stack; ++frame) used_frames.push_back(first_frame + frame);
    for (std::int64_t token = 0; token < tokens; ++token) token_rows.push_back(first_row + token);
    first_frame += batch.frames.lengths[sample];
    first_row += batch.samples.lengths[sample];
  }
  const Parts parts{audio, weights};
  const Tensor stacked = parts.normalize(frames, audio.final_norm)
                             .index_select(0, to_device(used_frames, frames.device()))
                             .view({std::ssize(token_rows), -1});
  const Tensor heard = parts.project(parts.project(stacked, audio.projector_in).relu(), audio.projector_out);
  return embeddings.index_copy(0, to_device(token_rows, frames.device()), heard);
}

}  // namespace trainyard
