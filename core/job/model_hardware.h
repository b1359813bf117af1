#pragma once

#include <string>
#include <vector>

#include "model/model_spec.h"
#include "plan/device_choice.h"

namespace trainyard {

/// resolve_for_hardware(), except that `train.precision: auto` is fp32 instead of fp16 if the family of the model or
/// of its teacher overflows it.
std::vector<std::string> resolve_for_model(Recipe& recipe, const ModelSpec& model, const Hardware& hardware,
                                           const ModelSpec* teacher = nullptr);

}  // namespace trainyard
