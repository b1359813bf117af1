#pragma once

#include "model/model_config.h"
#include "model/model_spec.h"

namespace trainyard {

/// Returns the options of adapter_config.json that make peft adapt and replace exactly the modules that `spec` does.
Json peft_targets(const ModelSpec& spec);

/// Whether this is a vision-language model whose adapter needs the whole model's class, not the text model's.
bool needs_multimodal_class(const ModelSpec& spec);

}  // namespace trainyard
