#pragma once

#include "model/model_config.h"
#include "model/model_spec.h"

namespace trainyard {

/// Returns the options of adapter_config.json that make peft adapt and replace exactly the modules that `spec` does.
Json peft_targets(const ModelSpec& spec, bool is_multimodal);

}  // namespace trainyard
