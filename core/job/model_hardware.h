#pragma once

#include <string>
#include <vector>

#include "model/model_spec.h"
#include "plan/device_choice.h"

namespace trainyard {

/// resolve_for_hardware(), except that `train.precision: auto` is fp32 instead of fp16 for a family that overflows it.
std::vector<std::string> resolve_for_model(Recipe& recipe, const ModelSpec& model, const Hardware& hardware);

}  // namespace trainyard
