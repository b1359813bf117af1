#include "model/source/peft_adapter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <regex>
#include <set>

#include "base/error.h"
#include "hub/model_folder.h"
#include "model/parts/decoder_spec.h"
#include "model/parts/lora_targets.h"
#include "model/source/peft_names.h"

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
                                                                "use_dora",
                                                                "target_parameters",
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
  if (!config.section("rank_pattern").values().empty() && !config.texts("target_parameters").empty()) {
    config.refuse("rank_pattern",
                  "Trainyard has one rank for all modules. peft doubles the experts' rank when gate_proj and up_proj "
                  "are in target_modules. Merge this adapter into its base model with peft, and train on the result.");
  }
  for (const auto& [field, value] : config.values().items()) {
    if (value.empty() || value == false || std::ranges::count(kKnownOptions, field) > 0) continue;
    config.refuse(field, "Trainyard does not support this peft option.");
  }
  return config;
}

/// Throws for a tensor of an adapter on a mixture of experts that Trainyard has no place for.
void check_representable(const std::string& name) {
  const std::size_t lora = name.find(".lora_");
  if (lora == std::string::npos) return;
  const std::string module = name.substr(0, lora);
  const char* problem = nullptr;
  if (module.ends_with(".gate") || module_contains("router", module)) {
    problem = "LoRA here does not adapt routers";
  } else if (module_of(module_of(module)).ends_with(".experts")) {
    problem = "LoRA here adapts all experts as one parameter, with gate and up fused, as in transformers 5";
  }
  if (problem == nullptr) return;
  throw SettingError(kKey,
                     fmt::format("The adapter is on {}, and {}. Merge it into its base model with peft, and train "
                                 "on the result.",
                                 module, problem));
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
  const std::vector<std::string> parameters = config_.texts("target_parameters");
  for (const StoredTensor& tensor : files_.tensors()) {
    if (tensor.name.find(".original_module.") != std::string::npos) continue;
    const std::string name = name_in_text_model(name_in_model(tensor.name, parameters));
    stored_names_[name] = tensor.name;
  }
  stack_down_projections();
  for (const auto& [name, stored] : stored_names_) check_representable(name);
}

/// Before transformers 5 each expert was a module. Adapters on all of their down projections are exactly one stacked
/// adapter. Those on gate and up are not, since each half has its own A.
void PeftAdapter::stack_down_projections() {
  static const std::regex first_expert(
      R"((.*\.)(mlp|block_sparse_moe)\.experts\.0(\.(?:down_proj|w2)(\.lora_[AB]\.weight)))");
  constexpr std::size_t kLongestName = 256;
  for (const auto& [name, stored] : std::map(stored_names_)) {
    std::smatch match;
    if (name.size() > kLongestName || !std::regex_match(name, match, first_expert)) continue;
    const auto name_of = [&](std::size_t expert) {
      return fmt::format("{}{}.experts.{}{}", match.str(1), match.str(2), expert, match.str(3));
    };
    StoredTensor stacked = *files_.find(stored);
    std::vector<std::string> parts;
    while (const StoredTensor* part = find(name_of(parts.size()))) {
      if (part->shape != stacked.shape || part->dtype != stacked.dtype) break;
      stored_names_.erase(name_of(parts.size()));
      parts.push_back(part->name);
    }
    stacked.name = match.str(1) + "mlp.experts.down_proj" + match.str(4);
    stacked.shape.insert(stacked.shape.begin(), std::ssize(parts));
    stored_names_[stacked.name] = stacked.name;
    files_.join(stacked, std::move(parts));
  }
}

ModelConfig PeftAdapter::record() const {
  const fs::path file = folder_ / kExportRecordFile;
  return fs::exists(file) ? ModelConfig::read(file) : ModelConfig(file, Json::object());
}

const StoredTensor* PeftAdapter::find(const std::string& name) const {
  const auto stored = stored_names_.find(name_in_text_model(name));
  return stored == stored_names_.end() ? nullptr : files_.find(stored->second);
}

std::vector<std::string> PeftAdapter::targets(const Decoder& decoder) const {
  std::vector<LoraSite> adapted;
  std::vector<LoraSite> others;
  for (const LoraSite& site : lora_sites(make_model_spec(decoder, std::nullopt))) {
    const bool is_adapted =
        find(site.name + ".lora_A.weight") != nullptr || find(site.name + ".lora_embedding_A") != nullptr;
    (is_adapted ? adapted : others).push_back(site);
  }
  if (adapted.empty()) {
    throw SettingError(kKey, fmt::format("{} has no LoRA weights for any module of this model. It is empty, or belongs "
                                         "to another model.",
                                         folder_.string()));
  }
  const std::set<std::string> suffixes = shortest_targets(adapted, others);
  return {suffixes.begin(), suffixes.end()};
}

/// Returns those of modules_to_save that the file has, since peft ignores a name that the model lacks. A full name
/// gets the prefix that it has in `decoder`.
std::vector<std::string> PeftAdapter::saved_modules(const Decoder& decoder) const {
  constexpr std::string_view kBody = "model.";
  std::vector<std::string> modules;
  for (const std::string& listed : config_.texts("modules_to_save")) {
    const std::string module = name_in_text_model(listed);
    const auto is_inside = [&](const auto& names) { return module_contains(module, module_of(names.first)); };
    if (std::ranges::none_of(stored_names_, is_inside)) continue;
    modules.push_back(module.starts_with(kBody) ? decoder.names.body + "." + module.substr(kBody.size()) : module);
  }
  return modules;
}

/// Whether the tensor belongs to an adapter whose B is still zero. Training on text leaves a vision tower's like that.
bool PeftAdapter::is_untrained(const std::string& name) const {
  const std::size_t lora = name.find(".lora_");
  const StoredTensor* b = lora == std::string::npos ? nullptr : find(name.substr(0, lora) + ".lora_B.weight");
  if (b == nullptr) return false;
  require_weights_of_shape(folder_, *b, b->shape, "");
  return std::ranges::all_of(read_floats(files_, *b, 0, b->elements()), [](float value) { return value == 0; });
}

LoraSettings PeftAdapter::settings(const LoraSettings& given, const Decoder& decoder) const {
  const LoraSettings defaults;
  LoraSettings lora = given;
  adopt("model.lora.rank", lora.rank, defaults.rank, config_.size("r", 8));
  adopt("model.lora.alpha", lora.alpha, defaults.alpha, config_.number("lora_alpha", 8));
  adopt("model.lora.rslora", lora.rslora, defaults.rslora, config_.flag("use_rslora", false));
  adopt("model.lora.dora", lora.dora, defaults.dora, config_.flag("use_dora", false));
  if (lora.alpha == 0) config_.refuse("lora_alpha", "Expected a number above 0.");
  lora.targets = targets(decoder);
  for (const std::string& module : saved_modules(decoder)) {
    if (std::ranges::count(lora.train_modules, module) == 0) lora.train_modules.push_back(module);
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
  const std::vector<std::string> saved = saved_modules(spec.decoder());
  std::map<std::string, std::string> unmatched = stored_names_;
  for (const TensorSpec& wanted : spec.tensors) {
    for (const std::string& name : {wanted.name, wanted.tied_name}) {
      if (const StoredTensor* stored = find(name)) {
        require_weights_of_shape(folder_, *stored, stored->shape.size() == 3 ? wanted.shape : shape_in_peft(wanted),
                                 "the model and the rank imply");
      }
      unmatched.erase(name_in_text_model(name));
    }
    const auto saves = [&](const std::string& module) { return module_contains(module, module_of(wanted.name)); };
    if ((wanted.adapter || std::ranges::any_of(saved, saves)) && find(wanted.name) == nullptr) {
      throw FileError(folder_, fmt::format("The adapter lacks the tensor {}.", wanted.name));
    }
  }
  for (const auto& [name, stored] : unmatched) {
    if (is_untrained(name)) continue;
    throw FileError(folder_, fmt::format("The adapter's tensor {} does not belong to this model{}.", stored,
                                         name_in_text_model(spec.tensors.front().name) == spec.tensors.front().name
                                             ? ""
                                             : "'s text model, which is all that Trainyard trains"));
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
  const bool has_adapter = !requested.adapter.empty() && requested.adapter == resolved.adapter;
  if (has_adapter || resolved.dora) extend(requested.train_modules, resolved.train_modules);
  if (!has_adapter) return;
  requested.dora = resolved.dora;
  requested.rank = resolved.rank;
  requested.alpha = resolved.alpha;
  requested.rslora = resolved.rslora;
  requested.targets = resolved.targets;
}

}  // namespace trainyard
