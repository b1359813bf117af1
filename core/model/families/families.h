#pragma once

#include <string>
#include <variant>

#include "model/conv_net.h"
#include "model/decoder.h"
#include "model/model_config.h"

namespace trainyard {

using Architecture = std::variant<Decoder, ConvNet>;

/// By the config's model_type. They throw FileError for a family or a field that is not supported.
Architecture read_architecture(const ModelConfig& config);
Decoder read_decoder(const ModelConfig& config);

/// The config of preset:NAME, less what the tokenizer or the data decide. Throws SettingError.
Json preset_config(const std::string& name);

// One a family. Absent fields take transformers' defaults.
ConvNet read_alexnet(const ModelConfig& config);
Decoder read_gpt2(const ModelConfig& config);
Decoder read_llama(const ModelConfig& config);
Decoder read_mistral(const ModelConfig& given);
Decoder read_qwen(const ModelConfig& config);
Decoder read_qwen2(const ModelConfig& given);
Decoder read_qwen3(const ModelConfig& config);

/// The Qwen 2 config of the same maths, for tools that lack first-generation Qwen.
Json qwen_as_qwen2(const ModelConfig& config);

}  // namespace trainyard
