#pragma once

#include <string>

#include "plan/decoder.h"
#include "plan/model_config.h"

namespace trainyard {

/// By the config's model_type. Throws FileError for a family or a field that is not supported.
Decoder read_decoder(const ModelConfig& config);

/// The config of preset:NAME, less its vocabulary and special tokens. Throws SettingError.
Json preset_config(const std::string& name);

// One a family. Absent fields take transformers' defaults.
Decoder read_gpt2(const ModelConfig& config);
Decoder read_llama(const ModelConfig& config);

}  // namespace trainyard
