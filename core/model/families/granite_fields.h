#pragma once

#include <memory>
#include "model/families/fields.h"

namespace trainyard {

/// Reads Granite's attention and its four multipliers, and ends each layer with `feed_forward`.
void read_granite_layers(const ModelConfig& config, const std::shared_ptr<const LayerPart>& feed_forward,
                         Decoder& decoder);

}  // namespace trainyard
