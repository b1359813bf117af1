#include "launch/prepare/resume_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "job/run_base.h"
#include "launch/prepare/resume.h"
#include "launch/prepare/starting_model.h"
#include "model/source/peft_adapter.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/changes.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

bool affects_checkpoint_layout(const std::string& key) {
  return key.starts_with("model.") || key == "task" || key == "optimizer.type";
}

/// Gives a recipe what a run of it took from its parent, which may be gone or have trained on.
void adopt_inherited(Recipe& recipe, const Recipe& run) {
  if (!is_run_folder(recipe.model.source)) recipe.model.source = run.model.source;
  if (!recipe.model.from.starts_with("step:")) recipe.model.from = run.model.from;
  recipe.model.template_kwargs.insert(run.model.template_kwargs.begin(), run.model.template_kwargs.end());
  if (recipe.data.system.empty()) recipe.data.system = run.data.system;
  Recipe defaults;
  defaults.model.lora.emplace();
  for (const Setting& setting : settings()) {
    const bool is_model_setting = setting.key.starts_with("model.") && setting.key != "model.lora";
    if (is_model_setting && setting.applies(recipe) && setting.read(recipe) == setting.read(defaults) &&
        setting.read(recipe) != setting.read(run)) {
      setting.write(recipe, setting.read(run));
    }
  }
}

}  // namespace

void require_same_model(const Recipe& before, const Recipe& after) {
  const Json changes = differences(before, after);
  for (const auto& [key, value] : changes.items()) {
    // The frozen weights or the reference model may have been moved. Their fingerprint shows whether they are the same.
    const bool reads_base = before.model.lora || needs_reference_model(after);
    if (key == "model.source" && reads_base && !is_run_folder(after.model.source)) continue;
    if (key == "model.encoder" || key == "model.audio.adapter") continue;
    if (affects_checkpoint_layout(key)) {
      throw SettingError(key,
                         fmt::format("The checkpoint was trained with {}={} and is not compatible with another value. "
                                     "Start a new run to change it.",
                                     key, get_setting(before, key)));
    }
  }
}

Recipe overridden(const Recipe& before, const std::vector<std::string>& overrides) {
  Recipe after = with_overrides(before, overrides);
  if (after.output != before.output) throw SettingError("output", "To resume into another folder, use --into.");
  const auto sets_devices = [](const std::string& change) {
    return change.starts_with("parallel.device=") || change.starts_with("parallel.devices=");
  };
  if (std::ranges::none_of(overrides, sets_devices)) return after;

  // The number of ranks was chosen for the old devices, so it is reset. An explicit override still wins.
  Recipe moved = before;
  moved.parallel.ranks.reset();
  moved.parallel.device = DeviceType::kAuto;
  if (after.parallel.device == DeviceType::kCpu) moved.parallel.devices.clear();
  return with_overrides(moved, overrides);
}

std::string changed_objective_notice(const Recipe& before, const Recipe& after) {
  // These decide only how GRPO samples, or where the teacher is. Validation is greedy.
  const auto leaves_validation = [&](const std::string& key) {
    return key == "objective.teacher" || (after.task == Task::kGrpo && !key.starts_with("objective.reward"));
  };
  const Json changes = differences(before, after);
  for (const auto& [key, value] : changes.items()) {
    if (!key.starts_with("objective.") || !find_setting(key).applies(after) || leaves_validation(key)) continue;
    return fmt::format(
        "{} has changed, so later validation {} may not be comparable with earlier ones, which "
        "eval.best and early stopping still count.",
        key, after.task == Task::kGrpo ? "rewards" : "losses");
  }
  return "";
}

ResumeRequest resume_request_for(const Recipe& requested, const std::function<bool(const std::string&)>& is_explicit) {
  ResumeRequest request{.run = requested.output};
  const Recipe latest = read_run_recipe(requested.output);
  Recipe recipe = requested;
  if (recipe.model.lora && latest.model.lora) adopt_resolved_lora(*recipe.model.lora, *latest.model.lora);
  if (started_from_run(latest)) adopt_inherited(recipe, latest);
  const Json changes = differences(latest, recipe);
  // A job script that repeats the run's initial values does not mean to undo `trainyard set`.
  const Json new_values = differences(ChangeList::read(recipe.output).recipe_after(-1, latest), recipe);
  for (const auto& [key, value] : changes.items()) {
    // The run keeps its value of a setting that the recipe omits, even if the default has changed since.
    if (!is_explicit(key) && !affects_checkpoint_layout(key) && get_setting(recipe, key) == default_setting(key))
      continue;
    // A DeepSpeed config has filled in its settings already.
    if (key != "output" && key != "deepspeed" && new_values.contains(key) && value != "auto" &&
        find_setting(key).applies(recipe)) {
      request.overrides.push_back(fmt::format("{}={}", key, get_setting(recipe, key)));
    }
  }
  return request;
}

}  // namespace trainyard
