#pragma once

#include "nn/block.h"

// The forward pass of a speech model's encoder and projector. `audio` and `weights` must outlive the blocks and the
// backward pass.

namespace trainyard {

/// Builds the stem and the layers. They output nothing for a batch without audio.
std::vector<std::unique_ptr<Block>> build_encoder(const AudioSpec& audio, const Weights& weights);

/// Returns `embeddings` with each sample's first rows replaced by its clip's frames, stacked and projected.
Tensor splice_audio(const Tensor& embeddings, const Tensor& frames, const AudioSpec& audio, const Weights& weights,
                    const Batch& batch);

}  // namespace trainyard
