#pragma once

#include <string>
#include <vector>

#include "model/source/base_weights.h"
#include "recipe/recipe.h"

// Whether an adapter was trained on the model that a recipe names.

namespace trainyard {

/// The first values of each of the model's tensors that the files have, by name. They tell a model from another of its
/// shape, wherever it lies and whichever type it is saved in.
Json sample_weights(const TensorReader& files, const ModelSpec& spec);

/// What stands for those of a preset.
std::string preset_identity(const std::string& preset, std::int64_t seed);

/// Throws SettingError if the adapter that LoRA starts from belongs to another base model. Returns a notice where that
/// cannot be told. The model's weights must have been fetched.
std::vector<std::string> check_adapter_base(const Recipe& recipe, const ModelSource& model,
                                            const ProgressSink& progress);

}  // namespace trainyard
