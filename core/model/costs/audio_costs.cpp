#include "model/costs/block_costs.h"

// Mirrors what the operators behind nn/audio_blocks.cpp keep.

namespace trainyard {

void add_audio_costs(std::vector<BlockCost>& costs, const ModelSpec& model, Precision precision,
                     const Backend& backend) {
  const AudioSpec& audio = *model.audio();
  const AudioEncoder& encoder = audio.encoder;
  const std::int64_t bytes = element_bytes(precision);
  const std::int64_t wide = element_bytes(Precision::kFp32);
  const std::int64_t operand = backend.has_mixed_matmul ? bytes : wide;
  const std::int64_t width = encoder.width;

  // At most, every token is one of audio.
  const std::int64_t hidden = model.tensors[audio.projector_in.weights.front()].shape.front();
  BlockCost& embedding = costs.front();
  embedding.multiply_adds += hidden * (audio.stack * width + model.decoder().width);
  embedding.kept_bytes += (audio.stack * width + hidden) * bytes;
  embedding.scratch_bytes += 2 * hidden * bytes;

  // Stages are balanced by the token, so products count for as many frames as one has.
  const std::int64_t patches = encoder.is_whisper() ? AudioEncoder::kWhisperTaps * (2 * encoder.inputs + width) : 0;
  const BlockCost stem{.output_shape = {encoder.stem_width()},
                       .multiply_adds = audio.stack * patches * width,
                       .kept_bytes = (patches + 3 * width) * bytes,
                       .scratch_bytes = patches * bytes,
                       .by_frame = true};
  const std::int64_t memory = encoder.memory_taps > 0 ? width * wide : 0;
  const BlockCost layer{.output_shape = {width},
                        .multiply_adds = audio.stack * width * (4 * width + 2 * encoder.mlp_width),
                        .kept_bytes = (7 * width + 2 * encoder.mlp_width) * bytes + memory,
                        .scratch_bytes = 2 * encoder.mlp_width * operand,
                        .by_frame = true,
                        .query_width = width};
  costs.insert(costs.begin(), audio.layers.size(), layer);
  costs.insert(costs.begin(), stem);
}

}  // namespace trainyard
