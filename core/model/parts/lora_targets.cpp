#include "model/parts/lora_targets.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainyard {
namespace {

constexpr const char* kTargets = "model.lora.targets";

bool has_suffix(const std::string& name, const std::string& target) {
  return name == target || name.ends_with("." + target);
}

std::string last_component(const std::string& name) { return name.substr(name.rfind('.') + 1); }

LoraSite site_of(const AdapterSpec& adapter) { return {adapter.module, adapter.experts > 0}; }

void check_train_modules(const ModelSpec& spec) {
  for (const std::string& module : spec.lora->train_modules) {
    const auto contains = [&](const TensorSpec& tensor) {
      return !tensor.adapter && module_contains(module, module_of(tensor.name));
    };
    if (std::ranges::any_of(spec.tensors, contains)) continue;
    std::set<std::string> choices = {spec.decoder().names.head};
    for (const TensorSpec& tensor : spec.tensors) {
      const std::string choice = last_component(module_of(tensor.name));
      if (!tensor.adapter && choice.find_first_not_of("0123456789") != std::string::npos) choices.insert(choice);
    }
    throw SettingError("model.lora.train_modules",
                       fmt::format("This model has no module '{}'. Use any of {}.", module, fmt::join(choices, ", ")));
  }
}

[[noreturn]] void refuse_target(const ModelSpec& spec, const std::string& target) {
  const std::vector<LoraSite> sites = lora_sites(spec);
  if (std::ranges::any_of(sites, [&](const LoraSite& site) { return site.matches(target); })) {
    throw SettingError(kTargets,
                       fmt::format("model.lora.train_modules trains all of '{}', so it cannot have an adapter too. "
                                   "List it in only one of the two settings.",
                                   target));
  }
  std::set<std::string> choices;
  for (const LoraSite& site : sites) {
    for (const std::string& name : site.names()) choices.insert(last_component(name));
  }
  throw SettingError(kTargets, fmt::format("LoRA cannot adapt '{}' in this model. Use all-linear, or any of {}.{}",
                                           target, fmt::join(choices, ", "),
                                           std::ranges::any_of(sites, &LoraSite::is_stacked)
                                               ? " The target experts adapts all of the experts' matrices. The router "
                                                 "can only be trained in full: see model.lora.train_modules."
                                               : ""));
}

/// An adapter on gate_up_proj changes both halves, so a recipe that names one would train more than it says.
void check_both_halves(const LoraSite& site, const std::vector<std::string>& targets) {
  const auto is_named = [&](const std::string& name) {
    return std::ranges::any_of(targets, [&](const auto& each) { return each == kAllLinear || has_suffix(name, each); });
  };
  const std::string module = module_of(site.name);
  if (is_named(site.name) || is_named(module)) return;
  if (is_named(module + ".gate_proj") && is_named(module + ".up_proj")) return;
  throw SettingError(kTargets,
                     "The experts' gate_proj and up_proj are one parameter, with one adapter. List both. To leave the "
                     "experts out, add the parent module's name to the target, as in mlp.up_proj.");
}

/// peft could not load DoRA on experts, and the embedding and the head do not go through the operator that has it.
void check_dora(const ModelSpec& spec) {
  const auto& net = std::get<DecoderSpec>(spec.net);
  for (const auto& adapter : {net.tokens_adapter, net.positions_adapter, net.head_adapter}) {
    if (!adapter) continue;
    throw SettingError("model.lora.dora",
                       fmt::format("DoRA cannot adapt {}. Train it in full with model.lora.train_modules, or use plain "
                                   "LoRA.",
                                   last_component(adapter->module)));
  }
  const std::vector<AdapterSpec> adapters = spec.adapters();
  if (std::ranges::all_of(adapters, [](const AdapterSpec& adapter) { return adapter.experts == 0; })) return;
  std::vector<LoraSite> modules;
  std::vector<LoraSite> experts;
  for (const AdapterSpec& adapter : adapters) (adapter.experts > 0 ? experts : modules).push_back(site_of(adapter));
  const std::set<std::string> rest = shortest_targets(modules, experts);
  throw SettingError("model.lora.dora",
                     fmt::format("DoRA cannot adapt the experts, since peft could not load the result. Use plain LoRA, "
                                 "or set model.lora.targets to {}.",
                                 rest.empty() ? "other modules" : fmt::format("[{}]", fmt::join(rest, ", "))));
}

}  // namespace

std::vector<std::string> LoraSite::names() const {
  if (!is_stacked) return {name};
  const std::string module = module_of(name);
  if (!name.ends_with(".gate_up_proj")) return {name, module};
  return {name, module, module + ".gate_proj", module + ".up_proj"};
}

bool LoraSite::matches(const std::string& target) const {
  return std::ranges::any_of(names(), [&](const std::string& each) { return has_suffix(each, target); });
}

std::string module_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

std::vector<LoraSite> lora_sites(const ModelSpec& spec) {
  const auto& net = std::get<DecoderSpec>(spec.net);
  std::vector<LoraSite> sites = {{net.decoder.names.head}};
  const auto add = [&](const TensorGroup& weights) {
    for (const TensorId weight : weights) {
      const TensorSpec& tensor = spec.tensors[weight];
      const bool is_stacked = tensor.shape.size() == 3;
      sites.push_back({is_stacked ? tensor.name : module_of(tensor.name), is_stacked});
    }
  };
  add({net.embed_tokens});
  if (net.embed_positions) add({*net.embed_positions});
  if (net.layer_inputs) add(net.layer_inputs->projection.weights);
  for (const LayerSpec& layer : net.layers) {
    for (const LinearSpec& linear : layer.linears) add(linear.weights);
  }
  return sites;
}

std::set<std::string> shortest_targets(const std::vector<LoraSite>& wanted, const std::vector<LoraSite>& others) {
  std::set<std::string> taken;
  for (const LoraSite& other : others) {
    for (const std::string& each : other.names()) {
      const std::string name = "." + each;
      for (std::size_t dot = 0; dot != std::string::npos; dot = name.find('.', dot + 1)) taken.insert(name.substr(dot));
    }
  }
  std::set<std::string> targets;
  for (const LoraSite& site : wanted) {
    const std::string name = "." + site.name;
    // A parameter keeps its module's name, by which readers of an adapter recognize experts.
    std::size_t dot = site.is_stacked ? module_of(name).rfind('.') : name.rfind('.');
    while (dot > 0 && taken.contains(name.substr(dot))) dot = name.rfind('.', dot - 1);
    targets.insert(name.substr(dot + 1));
  }
  return targets;
}

void check_lora_modules(const ModelSpec& spec) {
  check_train_modules(spec);
  const std::vector<AdapterSpec> adapters = spec.adapters();
  for (const std::string& target : spec.lora->targets) {
    const auto adapts = [&](const AdapterSpec& adapter) { return site_of(adapter).matches(target); };
    if (target != kAllLinear && std::ranges::none_of(adapters, adapts)) refuse_target(spec, target);
  }
  if (adapters.empty())
    throw SettingError(kTargets, "No module is left to adapt. Name at least one, or use all-linear.");
  for (const AdapterSpec& adapter : adapters) {
    if (adapter.experts > 0) check_both_halves(site_of(adapter), spec.lora->targets);
  }
  if (spec.lora->dora) check_dora(spec);
}

}  // namespace trainyard
