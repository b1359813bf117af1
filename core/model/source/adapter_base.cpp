#include "model/source/adapter_base.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "hub/cached_model.h"
#include "hub/environment.h"
#include "model/source/file_names.h"
#include "model/source/peft_adapter.h"
#include "recipe/values.h"

namespace trainyard {
namespace {

constexpr std::int64_t kSampledValues = 8;

/// Allows for either value being the other rounded to 16 bits. Adjacent bf16 values differ by more.
bool nearly_equal(const Json& one, const Json& other) {
  if (!one.is_number() || !other.is_number()) return false;
  const auto a = one.get<double>();
  const auto b = other.get<double>();
  return std::abs(a - b) <= 0x1p-8 * std::min(std::abs(a), std::abs(b)) + 0x1p-25;
}

/// Returns nothing if the two have no tensor in common.
std::optional<bool> same_weights(const Json& ours, const Json& theirs) {
  std::optional<bool> same;
  for (const auto& [name, values] : ours.items()) {
    if (theirs.contains(name)) same = same.value_or(true) && std::ranges::equal(values, theirs.at(name), nearly_equal);
  }
  return same;
}

/// OWNER/NAME.
bool looks_like_hub_name(const std::string& name) {
  const std::optional<HubName> parsed = HubName::parse(name);
  return parsed && parsed->repository.find('/') != std::string::npos;
}

/// Returns the possible folders of the adapter's base model. peft may record a path relative to an unknown working
/// directory.
std::vector<fs::path> candidate_base_folders(const PeftAdapter& adapter) {
  const std::string name = adapter.base_name();
  std::vector<fs::path> folders = {name, adapter.folder().parent_path() / name};
  const std::optional<HubName> hub_name = HubName::parse(name + "@" + adapter.base_revision());
  if (!hub_name) return folders;
  const CachedModel cached(HubEnvironment::read().cache, *hub_name);
  if (const std::optional<std::string> commit = cached.commit()) folders.push_back(cached.snapshot(*commit));
  return folders;
}

std::optional<bool> is_named_base(const PeftAdapter& adapter, const ModelSource& model) {
  std::optional<bool> same;
  for (const fs::path& folder : candidate_base_folders(adapter)) {
    if (!has_weight_files(folder)) continue;
    const auto matches = same_weights(model.base_samples, sample_weights(TensorReader::open_model(folder), model.spec));
    if (matches && same != true) same = matches;
  }
  return same;
}

std::string without_owner(const std::string& name) {
  const std::string last = fs::path(name).filename();
  return lower_case(last.substr(0, last.find('@')));
}

}  // namespace

Json sample_weights(const TensorReader& files, const ModelSpec& spec) {
  const FileNames names(spec, files);
  Json samples = Json::object();
  for (const TensorSpec& tensor : spec.tensors) {
    const StoredTensor* stored = files.find(names.whole(tensor));
    if (stored == nullptr || (stored->dtype != "F32" && stored->dtype != "BF16" && stored->dtype != "F16")) continue;
    samples[tensor.name] = read_floats(files, *stored, 0, std::min(kSampledValues, stored->elements()));
  }
  return samples;
}

std::string preset_identity(const std::string& preset, std::int64_t seed) {
  return fmt::format("{} with train.seed {}", preset, seed);
}

std::vector<std::string> check_adapter_base(const Recipe& recipe, const ModelSource& model,
                                            const ProgressSink& progress) {
  if (!model.spec.lora || model.adapter.empty()) return {};
  const PeftAdapter adapter(model.adapter, progress);
  const std::string named = adapter.base_name();
  const ModelConfig record = adapter.record();
  const std::string preset = record.text("base_preset", "");
  std::optional<bool> same;
  if (is_preset(model.weights)) {
    if (!named.empty()) same = preset == preset_identity(model.weights, recipe.train.seed);
  } else {
    adapter.check_frozen_copies(model.spec, BaseWeights(model, progress));
    same = same_weights(model.base_samples, record.section("base_samples").values());
    if (!same.has_value() && !named.empty()) same = is_named_base(adapter, model);
  }
  if (same == false) {
    throw SettingError(
        "model.source",
        fmt::format(
            "The adapter was trained on {}, and {} has other weights. Use the model that the adapter was trained on.",
            preset.empty() ? named : preset, model.name));
  }
  if (same.has_value() || named.empty() || without_owner(named) == without_owner(model.name)) return {};
  if (looks_like_hub_name(named) && looks_like_hub_name(model.name)) {
    throw SettingError("model.source",
                       fmt::format("The adapter was trained on {0}, not {1}. Use that model. If the two have the same "
                                   "weights, run `trainyard download {0}` so that they can be compared.",
                                   named, model.name));
  }
  return {fmt::format("The adapter was trained on {}, which is not available locally to compare with {}.", named,
                      model.name)};
}

}  // namespace trainyard
