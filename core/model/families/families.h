#pragma once

#include <string>
#include <variant>

#include "model/conv_net.h"
#include "model/decoder.h"
#include "model/model_config.h"

// Reads a model's config.json into the hyperparameters of its architecture, with one reader per family.

namespace trainyard {

using Architecture = std::variant<Decoder, ConvNet>;

/// These choose the family by model_type. They throw FileError for an unsupported family or field.
Architecture read_architecture(const ModelConfig& config);
Decoder read_decoder(const ModelConfig& config);

/// Returns the config of preset:NAME, without the fields that the tokenizer or the data set. Throws SettingError.
Json preset_config(const std::string& name);

ConvNet read_alexnet(const ModelConfig& config);

/// Converts a first-generation Qwen config to the equivalent Qwen 2 config, for tools that lack the former.
Json qwen_as_qwen2(const ModelConfig& config);

}  // namespace trainyard
