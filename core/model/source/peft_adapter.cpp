#include "model/source/peft_adapter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "hub/model_folder.h"
#include "model/parts/decoder_spec.h"

namespace trainyard {
namespace {

constexpr const char* kKey = "model.lora.adapter";

// These options are read below, do not affect the computation, or only select modules, which the tensor names show
// anyway. peft often adds options, each off by default, so any other option that is on is rejected.
constexpr auto kKnownOptions = std::to_array<std::string_view>({"peft_type",
                                                                "task_type",
                                                                "bias",
                                                                "init_lora_weights",
                                                                "r",
                                                                "lora_alpha",
                                                                "lora_dropout",
                                                                "use_rslora",
                                                                "modules_to_save",
                                                                "ensure_weight_tying",
                                                                "target_modules",
                                                                "exclude_modules",
                                                                "layers_to_transform",
                                                                "layers_pattern",
                                                                "fan_in_fan_out",
                                                                "auto_mapping",
                                                                "base_model_name_or_path",
                                                                "revision",
                                                                "peft_version",
                                                                "inference_mode",
                                                                "megatron_core",
                                                                "qalora_group_size",
                                                                "eva_config",
                                                                "runtime_config"});

ModelConfig read_config(const fs::path& folder) {
  const fs::path file = folder / "adapter_config.json";
  if (!fs::exists(file)) {
    throw SettingError(
        kKey, fmt::format(
                  "{} has no adapter_config.json. Use an adapter saved by peft or by `trainyard export --format peft`.",
                  folder.string()));
  }
  ModelConfig config = ModelConfig::read(file);
  config.require("peft_type", "LORA");
  config.require("task_type", "CAUSAL_LM");
  config.require("bias", "none");
  if (const Json start = config.values().value("init_lora_weights", Json());
      start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal") {
    config.refuse("init_lora_weights",
                  "This initialization modifies the base model. Convert it to plain LoRA in peft.");
  }
  for (const auto& [field, value] : config.values().items()) {
    if (value.empty() || value == false || std::ranges::count(kKnownOptions, field) > 0) continue;
    config.refuse(field, "Trainyard does not support this peft option.");
  }
  return config;
}

/// Strips the name components that peft's wrappers add. Only older versions of peft save some of them.
std::string model_name(std::string name) {
  constexpr std::string_view kPrefix = "base_model.model.";
  if (name.starts_with(kPrefix)) name.erase(0, kPrefix.size());
  name += '.';
  for (const std::string_view part : {".default.", ".modules_to_save.", ".base_layer."}) {
    if (const std::size_t found = name.find(part); found != std::string::npos) name.erase(found, part.size() - 1);
  }
  name.pop_back();
  return name;
}

std::set<std::string> adapted_modules(const ModelSpec& spec) {
  std::set<std::string> modules;
  for (const AdapterSpec& adapter : spec.adapters()) modules.insert(adapter.module);
  return modules;
}

template <typename Value>
void adopt(const char* key, Value& setting, const Value& default_value, const Value& adapter_value) {
  if (setting != default_value && setting != adapter_value) {
    throw SettingError(key, fmt::format("The adapter has {}, not {}. Leave this setting out.", adapter_value, setting));
  }
  setting = adapter_value;
}

}  // namespace

PeftAdapter::PeftAdapter(const std::string& source, const ProgressSink& progress)
    : folder_(find_model_folder(kKey, source, ModelFiles::kAdapter, progress)),
      config_(read_config(folder_)),
      files_(TensorReader::open_model(folder_, kAdapterWeightFiles)) {
  for (const StoredTensor& tensor : files_.tensors()) {
    if (tensor.name.find(".original_module.") != std::string::npos) continue;
    stored_names_[model_name(tensor.name)] = tensor.name;
  }
}

ModelConfig PeftAdapter::record() const {
  const fs::path file = folder_ / kExportRecordFile;
  return fs::exists(file) ? ModelConfig::read(file) : ModelConfig(file, Json::object());
}

const StoredTensor* PeftAdapter::find(const std::string& name) const {
  const auto stored = stored_names_.find(name);
  return stored == stored_names_.end() ? nullptr : files_.find(stored->second);
}

/// Returns, for each adapted module, the shortest suffix of its name that matches no unadapted module.
std::vector<std::string> PeftAdapter::targets(const Decoder& decoder) const {
  Decoder untied = decoder;
  untied.tied = false;
  std::vector<std::string> adapted;
  std::vector<std::string> others;
  for (const TensorSpec& tensor : make_model_spec(untied, std::nullopt).tensors) {
    if (tensor.shape.size() != 2) continue;
    const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
    const bool is_adapted = find(module + ".lora_A.weight") != nullptr || find(module + ".lora_embedding_A") != nullptr;
    (is_adapted ? adapted : others).push_back("." + module);
  }
  if (adapted.empty()) {
    throw SettingError(kKey, fmt::format("{} has no LoRA weights for any module of this model. It is empty, or belongs "
                                         "to another model.",
                                         folder_.string()));
  }
  std::set<std::string> suffixes;
  for (const std::string& module : adapted) {
    std::size_t dot = module.rfind('.');
    const auto has_same_suffix = [&](const std::string& other) { return other.ends_with(module.substr(dot)); };
    while (dot > 0 && std::ranges::any_of(others, has_same_suffix)) dot = module.rfind('.', dot - 1);
    suffixes.insert(module.substr(dot + 1));
  }
  return {suffixes.begin(), suffixes.end()};
}

LoraSettings PeftAdapter::settings(const LoraSettings& given, const Decoder& decoder) const {
  const LoraSettings defaults;
  LoraSettings lora = given;
  adopt("model.lora.rank", lora.rank, defaults.rank, config_.size("r", 8));
  adopt("model.lora.alpha", lora.alpha, defaults.alpha, config_.number("lora_alpha", 8));
  adopt("model.lora.rslora", lora.rslora, defaults.rslora, config_.flag("use_rslora", false));
  if (lora.alpha == 0) config_.refuse("lora_alpha", "Expected a number above 0.");
  lora.targets = targets(decoder);
  for (const std::string& module : config_.texts("modules_to_save")) {
    // peft ignores a module name that the model lacks.
    const bool is_saved =
        std::ranges::any_of(stored_names_, [&](const auto& names) { return module_contains(module, names.first); });
    if (is_saved && std::ranges::count(lora.train_modules, module) == 0) lora.train_modules.push_back(module);
  }

  const ModelSpec spec = make_model_spec(decoder, lora);
  // The recipe may add new adapters on the embedding and the head, which untrained tokens need.
  LoraSettings requested = lora;
  requested.targets = given.targets;
  std::vector<std::string> added;
  for (const std::string& module_name : {decoder.names.embed_tokens, decoder.names.head}) {
    if (std::ranges::count(lora.targets, module_name) == 0 && std::erase(requested.targets, module_name) > 0)
      added.push_back(module_name);
  }
  if (requested.targets != defaults.targets) {
    if (adapted_modules(make_model_spec(decoder, requested)) != adapted_modules(spec)) {
      throw SettingError("model.lora.targets",
                         fmt::format("The adapter is on {}. Leave this setting out.", fmt::join(lora.targets, ", ")));
    }
  }
  if (spec.unties_head()) config_.require("ensure_weight_tying", false);
  check_fit(spec);
  lora.targets.insert(lora.targets.end(), added.begin(), added.end());
  return lora;
}

void PeftAdapter::check_fit(const ModelSpec& spec) const {
  const std::vector<std::string> saved_modules = config_.texts("modules_to_save");
  std::map<std::string, std::string> unmatched = stored_names_;
  for (const TensorSpec& wanted : spec.tensors) {
    for (const std::string& name : {wanted.name, wanted.tied_name}) {
      if (const StoredTensor* stored = find(name))
        require_weights_of_shape(folder_, *stored, wanted.shape, "the model and the rank imply");
      unmatched.erase(name);
    }
    const auto saves = [&](const std::string& module) { return module_contains(module, wanted.name); };
    if ((wanted.adapter || std::ranges::any_of(saved_modules, saves)) && find(wanted.name) == nullptr) {
      throw FileError(folder_, fmt::format("The adapter lacks the tensor {}.", wanted.name));
    }
  }
  if (!unmatched.empty()) {
    throw FileError(folder_,
                    fmt::format("The adapter's tensor {} does not belong to this model.", unmatched.begin()->second));
  }
}

void PeftAdapter::check_frozen_copies(const ModelSpec& spec, const BaseWeights& base) const {
  constexpr std::int64_t kPieceElements = 1 << 20;
  // Either may have been rounded to 16 bits.
  const auto nearly_equal = [](float a, float b) { return std::abs(a - b) <= 0x1p-7F * std::abs(b) + 0x1p-24F; };
  for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
    const TensorSpec& wanted = spec.tensors[tensor];
    const StoredTensor* copy = find(wanted.name);
    if (wanted.trained || wanted.adapter || copy == nullptr) continue;
    const std::int64_t shared = std::min(wanted.elements(), base.stored(tensor).elements());
    for (std::int64_t first = 0; first < shared; first += kPieceElements) {
      const std::int64_t count = std::min(kPieceElements, shared - first);
      if (std::ranges::equal(read_floats(files_, *copy, first, count),
                             read_floats(base.files(), base.stored(tensor), first, count), nearly_equal)) {
        continue;
      }
      throw SettingError(kKey,
                         fmt::format("The adapter has its own {}, which differs from the base model's. Use the model "
                                     "that it was trained on, or add that module to model.lora.train_modules.",
                                     wanted.name));
    }
  }
}

void adopt_resolved_lora(LoraSettings& requested, const LoraSettings& resolved) {
  const auto extend = [](std::vector<std::string>& names, const std::vector<std::string>& more) {
    if (std::ranges::mismatch(names, more).in1 == names.end()) names = more;
  };
  extend(requested.targets, resolved.targets);
  if (requested.adapter.empty() || requested.adapter != resolved.adapter) return;
  extend(requested.train_modules, resolved.train_modules);
  requested.rank = resolved.rank;
  requested.alpha = resolved.alpha;
  requested.rslora = resolved.rslora;
  requested.targets = resolved.targets;
}

}  // namespace trainyard
