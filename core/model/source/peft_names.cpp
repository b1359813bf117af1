#include "model/source/peft_names.h"

#include <algorithm>
#include <string_view>

#include "model/parts/lora_targets.h"

// peft wraps a module once for each adapted parameter, and a wrapper's tensors do not name theirs. If both of the
// experts' parameters are adapted, gate_up_proj has the inner wrapper, which is the outer one's base_layer.

namespace trainyard {
namespace {

constexpr std::string_view kPrefix = "base_model.model.";

/// Strips the name components that peft's wrappers add. Only older versions of peft save some of them.
std::string without_wrappers(std::string name) {
  if (name.starts_with(kPrefix)) name.erase(0, kPrefix.size());
  name += '.';
  for (const std::string_view part : {".default.", ".modules_to_save.", ".base_layer."}) {
    if (const std::size_t found = name.find(part); found != std::string::npos) name.erase(found, part.size() - 1);
  }
  name.pop_back();
  return module_of(name).ends_with(kMagnitudeSuffix) ? module_of(name) : name;
}

}  // namespace

std::vector<std::string> names_in_peft(const ModelSpec& spec) {
  std::vector<std::string> names;
  names.reserve(spec.tensors.size());
  for (const TensorSpec& tensor : spec.tensors) names.push_back(tensor.name);
  const std::vector<AdapterSpec> adapters = spec.adapters();
  for (std::size_t i = 0; i < adapters.size(); ++i) {
    const AdapterSpec& adapter = adapters[i];
    if (adapter.experts == 0) {
      names[adapter.base] = adapter.module + ".base_layer.weight";
      continue;
    }
    const std::string module = module_of(adapter.module);
    const bool is_inner = i + 1 < adapters.size() && module_of(adapters[i + 1].module) == module;
    const std::string wrapper = is_inner ? module + ".base_layer" : module;
    names[adapter.a] = wrapper + ".lora_A.weight";
    names[adapter.b] = wrapper + ".lora_B.weight";
  }
  for (std::string& name : names) name.insert(0, kPrefix);
  return names;
}

std::string name_in_model(const std::string& stored, const std::vector<std::string>& target_parameters) {
  std::string name = without_wrappers(stored);
  const std::size_t found = name.find(".experts.lora_");
  if (found == std::string::npos) return name;
  const std::string module = name.substr(0, name.find(".lora_", found));
  const bool is_inner = stored.find(".base_layer.") != std::string::npos;
  const bool has_down = std::ranges::any_of(
      target_parameters, [&](const std::string& target) { return LoraSite{module + ".down_proj"}.matches(target); });
  return name.insert(module.size(), has_down && !is_inner ? ".down_proj" : ".gate_up_proj");
}

std::string name_in_text_model(const std::string& name) {
  constexpr std::string_view kInside = "model.language_model.";
  constexpr std::string_view kAround = "language_model.";
  if (name.starts_with(kInside)) return "model." + name.substr(kInside.size());
  return name.starts_with(kAround) ? name.substr(kAround.size()) : name;
}

bool is_experts_b(const TensorSpec& tensor) {
  return tensor.shape.size() == 3 && tensor.name.ends_with(".lora_B.weight");
}

std::vector<std::int64_t> shape_in_peft(const TensorSpec& tensor) {
  const std::vector<std::int64_t>& shape = tensor.shape;
  if (!tensor.adapter || shape.size() != 3) return shape;
  return is_experts_b(tensor) ? std::vector{shape[1], shape[2] * shape[0]} : std::vector{shape[0] * shape[1], shape[2]};
}

}  // namespace trainyard
