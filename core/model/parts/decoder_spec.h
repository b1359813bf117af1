#pragma once

#include <optional>
#include "model/model_spec.h"

namespace trainyard {

/// Builds a decoder's tensors, blocks and LoRA adapters. Throws SettingError if LoRA names a module that it lacks.
ModelSpec make_model_spec(const Decoder& decoder, const std::optional<LoraSettings>& lora);

}  // namespace trainyard
