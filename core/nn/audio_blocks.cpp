#include "nn/audio_blocks.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>

#include <cmath>

#include "kernels/attention.h"
#include "ops/conv1d.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/norm.h"

namespace trainyard {
namespace {

/// Applies the encoder's norms and linear layers with their current weights.
struct Modules {
  const AudioSpec& audio;
  const Weights& weights;

  [[nodiscard]] Tensor normalize(const Tensor& x, const NormSpec& norm) const {
    return layer_norm(x, weights[norm.weight], weights[*norm.bias], audio.encoder.norm_eps);
  }

  [[nodiscard]] Tensor project(const Tensor& x, const LinearSpec& part) const {
    return linear(x, {&weights[part.weights.front()], part.biases.empty() ? nullptr : &weights[part.biases.front()]});
  }
};

/// Returns each frame's position, counted from 0 in each clip.
Tensor frame_positions(const Batch& batch) {
  std::vector<std::int64_t> positions;
  for (const std::int64_t length : batch.frames.lengths) {
    for (std::int64_t frame = 0; frame < length; ++frame) positions.push_back(frame);
  }
  return to_device(positions, batch.features.device());
}

class Stem final : public Block {
 public:
  explicit Stem(Modules modules) : modules_(modules) {}

  [[nodiscard]] Tensors forward(const Tensors& /*inputs*/, const Batch& batch) const override {
    if (!batch.features.defined()) return {};
    return {modules_.audio.encoder.is_whisper() ? whisper(batch) : paraformer(batch)};
  }

 private:
  [[nodiscard]] Tensor whisper(const Batch& batch) const {
    Tensor x = batch.features;
    // The first convolution has stride 1 and the second stride 2.
    for (std::int64_t stride = 1; const LinearSpec& convolution : modules_.audio.convolutions) {
      const Tensor patches = unfold_clips(x, batch.feature_rows, AudioEncoder::kWhisperKernelSize, stride++);
      x = at::gelu(modules_.project(patches, convolution));
    }
    return x + embed(frame_positions(batch), modules_.weights[*modules_.audio.embed_positions]);
  }

  [[nodiscard]] Tensor paraformer(const Batch& batch) const {
    const AudioEncoder& encoder = modules_.audio.encoder;
    const std::int64_t half = encoder.num_features / 2;
    const Tensor steps = at::arange(half, batch.features.options().dtype(at::kFloat));
    const Tensor frequencies = (steps * (-std::log(10000.0) / static_cast<double>(half - 1))).exp();
    const Tensor angles = (frame_positions(batch) + 1).unsqueeze(1) * frequencies;
    return at::cat({angles.sin(), angles.cos()}, 1)
        .add_(batch.features, std::sqrt(encoder.hidden_size))
        .to(batch.features.scalar_type());
  }

  Modules modules_;
};

class EncoderLayer final : public Block {
 public:
  EncoderLayer(Modules modules, const EncoderLayerSpec& layer) : modules_(modules), layer_(layer) {}

  [[nodiscard]] Tensors forward(const Tensors& inputs, const Batch& batch) const override {
    if (inputs.empty()) return {};
    Tensor x = attention(modules_.normalize(inputs.front(), layer_.attn_norm), batch);
    // Paraformer's first layer changes the hidden size, so it has no residual connection.
    if (x.size(1) == inputs.front().size(1)) x = x + inputs.front();
    const Tensor up = modules_.project(modules_.normalize(x, layer_.mlp_norm), layer_.up_proj);
    return {x + modules_.project(modules_.audio.encoder.is_whisper() ? at::gelu(up) : up.relu(), layer_.down_proj)};
  }

 private:
  [[nodiscard]] Tensor attention(const Tensor& x, const Batch& batch) const {
    const AudioEncoder& encoder = modules_.audio.encoder;
    Tensors projections;
    for (const LinearSpec& part : layer_.qkv_proj) projections.push_back(modules_.project(x, part));
    const Tensor fused = projections.size() == 1 ? projections.front() : at::cat(projections, 1);
    const Tensor qkv = fused.view({x.size(0), 3 * encoder.num_heads, -1});
    Tensor out =
        modules_.project(packed_attention(qkv, encoder.num_heads, batch.frames, {kBidirectional}), layer_.o_proj);
    if (!layer_.fsmn) return out;
    const Tensor values = fused.slice(1, 2 * encoder.hidden_size);
    return out + values + depthwise_conv1d(values, batch.frames.lengths, modules_.weights[*layer_.fsmn]);
  }

  Modules modules_;
  const EncoderLayerSpec& layer_;
};

}  // namespace

std::vector<std::unique_ptr<Block>> build_encoder(const AudioSpec& audio, const Weights& weights) {
  const Modules modules{audio, weights};
  std::vector<std::unique_ptr<Block>> blocks;
  blocks.push_back(std::make_unique<Stem>(modules));
  for (const EncoderLayerSpec& layer : audio.layers) blocks.push_back(std::make_unique<EncoderLayer>(modules, layer));
  return blocks;
}

Tensor splice_audio(const Tensor& embeddings, const Tensor& frames, const AudioSpec& audio, const Weights& weights,
                    const Batch& batch) {
  // Each clip drops its trailing frames that do not fill a token, so results do not depend on the packing.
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
  const Modules modules{audio, weights};
  const Tensor stacked = modules.normalize(frames, audio.final_norm)
                             .index_select(0, to_device(used_frames, frames.device()))
                             .view({std::ssize(token_rows), -1});
  const Tensor audio_embeddings =
      modules.project(modules.project(stacked, audio.projector_in).relu(), audio.projector_out);
  return embeddings.index_copy(0, to_device(token_rows, frames.device()), audio_embeddings);
}

}  // namespace trainyard
