#pragma once

#include <string>
#include <vector>

#include "model/source/base_weights.h"
#include "recipe/recipe.h"

// Checks that a LoRA adapter was trained on the recipe's base model.

namespace trainyard {

/// Returns the first values of each of the model's tensors in `files`, by name. They distinguish models of the same
/// shape, regardless of path and dtype.
Json sample_weights(const TensorReader& files, const ModelSpec& spec);

/// Identifies a preset's weights, which depend only on its name and the seed.
std::string preset_identity(const std::string& preset, std::int64_t seed);

/// Throws SettingError if model.lora.adapter belongs to another base model. Returns a notice if that cannot be
/// determined. The model's weights must already be downloaded.
std::vector<std::string> check_adapter_base(const Recipe& recipe, const ModelSource& model,
                                            const ProgressSink& progress);

}  // namespace trainyard
