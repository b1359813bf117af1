#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/model_spec.h"

// The names and shapes of tensors in peft's files.

namespace trainyard {

/// Returns each tensor's name in adapter_model.safetensors.
std::vector<std::string> names_in_peft(const ModelSpec& spec);

/// Returns a stored tensor's name in the model. `target_parameters` is the adapter's option of that name.
std::string name_in_model(const std::string& stored, const std::vector<std::string>& target_parameters);

/// Gives a vision-language model's tensor the name that it has in the text model alone. An adapter has either name,
/// depending on the class and the version of transformers that it was trained with.
std::string name_in_text_model(const std::string& name);

/// Whether this is LoRA's B of stacked experts, [experts, outputs, rank]. peft has it as [outputs, rank, experts].
bool is_experts_b(const TensorSpec& tensor);

/// peft flattens the experts' A and B to matrices.
std::vector<std::int64_t> shape_in_peft(const TensorSpec& tensor);

}  // namespace trainyard
