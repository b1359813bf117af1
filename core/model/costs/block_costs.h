#pragma once

#include <cstdint>
#include <vector>

#include "model/block_cost.h"
#include "model/model_spec.h"
#include "recipe/choices.h"
#include "system/backend.h"

namespace trainyard {

/// Returns one cost per block. `precision` must not be auto.
std::vector<BlockCost> block_costs(const ModelSpec& model, Precision precision, const Backend& backend);

std::vector<BlockCost> decoder_costs(const ModelSpec& model, Precision precision, const Backend& backend);
/// Inserts the audio encoder's costs before a decoder's `costs`.
void add_audio_costs(std::vector<BlockCost>& costs, const ModelSpec& model, Precision precision);
std::vector<BlockCost> conv_net_costs(const ModelSpec& model, Precision precision);

}  // namespace trainyard
