#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/model_spec.h"

// What the names in model.lora.targets and model.lora.train_modules select.

namespace trainyard {

constexpr std::string_view kAllLinear = "all-linear";
/// Follows a module's name in that of its DoRA magnitudes, as in peft's files.
constexpr const char* kMagnitudeSuffix = ".lora_magnitude_vector";

/// A matrix that LoRA can adapt: a module's weight, or a parameter that stacks the experts' matrices.
struct LoraSite {
  std::string name;  ///< The module's or the parameter's, as in AdapterSpec::module.
  bool is_stacked = false;

  /// Stacked experts also answer to their module's name, and gate_up_proj to gate_proj and up_proj.
  [[nodiscard]] std::vector<std::string> names() const;
  /// As in peft, a target matches a suffix of a name.
  [[nodiscard]] bool matches(const std::string& target) const;
};

/// Returns the name of the module that holds a tensor.
std::string module_of(const std::string& tensor);

/// Every site of the model, whether or not it is adapted.
std::vector<LoraSite> lora_sites(const ModelSpec& spec);

/// Returns, for each of `wanted`, the shortest suffix of its name that matches none of `others`.
std::set<std::string> shortest_targets(const std::vector<LoraSite>& wanted, const std::vector<LoraSite>& others);

/// Throws SettingError if a LoRA setting names something that the model lacks, or that cannot be trained that way.
void check_lora_modules(const ModelSpec& spec);

}  // namespace trainyard
