#include "evaluation/placement.h"

#include <algorithm>

#include "base/error.h"
#include "job/model_hardware.h"
#include "model/source/audio_weights.h"
#include "model/source/base_weights.h"
#include "recipe/yaml/recipe_yaml.h"

namespace trainyard {
namespace {

/// The layout and the 16-bit type were chosen for the run's devices.
void forget_layout(Recipe& recipe) {
  recipe.parallel = {};
  if (recipe.train.precision != Precision::kFp32) recipe.train.precision = Precision::kAuto;
}

}  // namespace

bool fetch_base_weights(SavedModel& model, const ProgressSink& progress) {
  ModelSource& source = model.source;
  if (source.encoder) source.encoder->weights = AudioWeights(*source.encoder, source.spec, progress).location();
  if (is_preset(source.weights) || (model.checkpoint && !source.spec.has_frozen(ModelPart::kMain))) return false;
  const BaseWeights base(source, progress);
  source.weights = base.folder();
  return base.stored(0).dtype == "BF16";
}

SavedModel fetch_starting_weights(SavedModel& model, const std::filesystem::path& run, const std::string& base_model,
                                  const ProgressSink& progress) {
  SavedModel start = SavedModel::of_run(run, {.untrained = true, .base_model = base_model}, progress);
  fetch_base_weights(start, progress);
  model.source.weights = start.source.weights;
  return start;
}

void place_model(SavedModel& model, const std::vector<std::string>& overrides, const ProgressSink& progress,
                 const ModelSpec* teacher) {
  const bool is_stored_in_bf16 = fetch_base_weights(model, progress);
  const Hardware hardware = Hardware::detect();
  const auto resolved = [&] {
    Recipe recipe = with_overrides(model.recipe, overrides);
    const bool is_automatic = recipe.train.precision == Precision::kAuto;
    resolve_for_model(recipe, model.source.spec, hardware, teacher);
    // As in `predict`, the CPU does not round a plain model's weights.
    if (is_automatic && recipe.parallel.device == DeviceType::kCpu && !model.checkpoint && !is_stored_in_bf16) {
      recipe.train.precision = Precision::kFp32;
    }
    return recipe;
  };
  const auto sets_devices = [](const std::string& change) { return change.starts_with("parallel.device"); };
  if (std::ranges::any_of(overrides, sets_devices)) forget_layout(model.recipe);
  try {
    model.recipe = resolved();
  } catch (const SettingError& error) {
    if (std::ranges::any_of(overrides, [](const std::string& change) { return change.starts_with("parallel."); }))
      throw;
    model.notices.push_back("The run's parallel layout is not available, so another is used. " + error.problem());
    forget_layout(model.recipe);
    model.recipe = resolved();
  }
}

}  // namespace trainyard
