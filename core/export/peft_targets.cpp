#include "export/peft_targets.h"

#include <algorithm>
#include <set>

#include "model/parts/lora_targets.h"

namespace trainyard {
namespace {

/// The full name of each outermost module that train_modules selects. A short one could select a vision module too.
std::set<std::string> trained_modules(const ModelSpec& spec) {
  std::set<std::string> modules;
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.adapter) continue;
    const std::string name = "." + module_of(tensor.name) + ".";
    std::size_t end = std::string::npos;
    for (const std::string& listed : spec.lora->train_modules) {
      const std::size_t found = name.find("." + listed + ".");
      if (found != std::string::npos) end = std::min(end, found + listed.size());
    }
    if (end != std::string::npos) modules.insert(name.substr(1, end));
  }
  return modules;
}

/// peft cannot load a saved module that is inside another.
bool has_nested_train_modules(const ModelSpec& spec) {
  return std::ranges::any_of(spec.tensors, [&](const TensorSpec& tensor) {
    const auto contains = [&](const std::string& module) { return module_contains(module, module_of(tensor.name)); };
    return std::ranges::count_if(spec.lora->train_modules, contains) > 1;
  });
}

}  // namespace

Json peft_targets(const ModelSpec& spec, bool is_multimodal) {
  const LoraSettings& lora = *spec.lora;
  std::set<std::string> adapted;
  for (const AdapterSpec& adapter : spec.adapters()) adapted.insert(adapter.module);
  std::vector<LoraSite> modules;
  std::vector<LoraSite> other_modules;
  std::vector<LoraSite> parameters;
  std::vector<LoraSite> other_parameters;
  for (const LoraSite& site : lora_sites(spec)) {
    const auto trains = [&](const std::string& module) { return module_contains(module, site.name); };
    if (site.is_stacked) {
      (adapted.contains(site.name) ? parameters : other_parameters).push_back(site);
      // In some families peft takes a target module that could mean the experts as a parameter, with twice the rank.
      other_modules.push_back(site);
    } else if (adapted.contains(site.name)) {
      modules.push_back(site);
    } else if (std::ranges::none_of(lora.train_modules, trains)) {
      other_modules.push_back(site);
    }
  }

  Json options = {{"target_modules", shortest_targets(modules, other_modules)},
                  {"modules_to_save", lora.train_modules.empty() ? Json() : Json(lora.train_modules)}};
  if (!parameters.empty()) options["target_parameters"] = shortest_targets(parameters, other_parameters);
  if (is_multimodal ? !lora.train_modules.empty() : has_nested_train_modules(spec)) {
    options["modules_to_save"] = trained_modules(spec);
  }
  if (!is_multimodal) return options;

  // This keeps the adapter off the towers. It also excludes the layers of the text model's own class, whose names
  // differ from the file's, so that peft raises an error there instead of leaving them untrained.
  options["exclude_modules"] = R"(model\.(?!language_model\.).*)";
  if (!parameters.empty()) {
    Json& names = options["target_parameters"] = Json::array();
    for (const LoraSite& parameter : parameters) names.push_back(parameter.name);
  }
  return options;
}

}  // namespace trainyard
