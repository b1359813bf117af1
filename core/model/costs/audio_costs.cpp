#include "model/costs/block_costs.h"

// Mirrors what the operators in nn/audio_blocks.cpp save for the backward pass.

namespace trainyard {

void add_audio_costs(std::vector<BlockCost>& costs, const ModelSpec& model, Precision precision) {
  const AudioSpec& audio = *model.audio();
  const AudioEncoder& encoder = audio.encoder;
  const std::int64_t bytes = element_bytes(precision);
  const std::int64_t fp32_bytes = element_bytes(Precision::kFp32);
  const std::int64_t hidden_size = encoder.hidden_size;

  // Assumes the worst case: every token is an audio token.
  const std::int64_t projector_size = model.tensors[audio.projector_in.weights.front()].shape.front();
  BlockCost& embedding = costs.front();
  embedding.multiply_adds += projector_size * (audio.stack * hidden_size + model.decoder().hidden_size);
  embedding.saved_bytes += (audio.stack * hidden_size + projector_size) * bytes;
  embedding.scratch_bytes += 2 * projector_size * bytes;

  // Pipeline stages are balanced per token, so the matmuls count once for each of a token's frames.
  const std::int64_t patches =
      encoder.is_whisper() ? AudioEncoder::kWhisperKernelSize * (2 * encoder.num_features + hidden_size) : 0;
  const BlockCost stem{.output_shape = {encoder.stem_size()},
                       .multiply_adds = audio.stack * patches * hidden_size,
                       .saved_bytes = (patches + 3 * hidden_size) * bytes,
                       .scratch_bytes = patches * bytes,
                       .rows_are_frames = true};
  const std::int64_t fsmn_bytes = encoder.fsmn_kernel_size > 0 ? hidden_size * fp32_bytes : 0;
  const BlockCost layer{.output_shape = {hidden_size},
                        .multiply_adds = audio.stack * hidden_size * (4 * hidden_size + 2 * encoder.intermediate_size),
                        .saved_bytes = (7 * hidden_size + 2 * encoder.intermediate_size) * bytes + fsmn_bytes,
                        .scratch_bytes = 2 * encoder.intermediate_size * bytes,
                        .rows_are_frames = true,
                        .query_size = hidden_size};
  costs.insert(costs.begin(), audio.layers.size(), layer);
  costs.insert(costs.begin(), stem);
}

}  // namespace trainyard
