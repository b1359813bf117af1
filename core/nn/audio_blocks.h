#pragma once

#include "nn/block.h"

// A speech model's audio side. `audio` and `weights` must outlive the blocks and the backward pass.

namespace trainyard {

/// The stem and the layers. They hand on nothing for a batch with no audio.
std::vector<std::unique_ptr<Block>> build_encoder(const AudioSpec& audio, const Weights& weights);

/// `embeddings`, with those that each sample begins with replaced by its clip's frames, stacked and projected.
Tensor splice_audio(const Tensor& embeddings, const Tensor& frames, const AudioSpec& audio, const Weights& weights,
                    const Batch& batch);

}  // namespace trainyard
