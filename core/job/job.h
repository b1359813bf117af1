#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/progress.h"
#include "data/dataset.h"
#include "model/source/model_source.h"
#include "plan/fit.h"
#include "plan/plan.h"
#include "recipe/recipe.h"
#include "recipe/settings.h"
#include "system/hardware.h"

namespace trainyard {

/// A recipe that has passed every check, with all that it names loaded except the weights.
struct Job {
  Recipe recipe;                          ///< With device, ranks, zero and precision resolved for this machine.
  std::vector<std::string> chosen_keys;   ///< The settings that the planner chose.
  std::vector<ResolvedDefault> defaults;  ///< The defaults derived from the data and the model.
  Hardware hardware;
  ModelSource model;
  std::optional<ModelSource> teacher;  ///< For distillation.
  Dataset train;
  std::optional<Dataset> validation;
  Plan plan;
  std::int64_t snapshot_bytes = 0;          ///< Host memory per rank for background saves. 0 means foreground saves.
  std::optional<std::string> memory_error;  ///< Set if the plan does not fit in memory: why, and what would fit.
  std::vector<std::string> notices;         ///< Things the user should know that do not stop the run.
};

/// Loads the data, chooses defaults and plans the run. Throws InputError for anything that would stop it, except
/// missing weights and lack of memory. Without `teacher`, which is a run's copy, it opens objective.teacher.
Job prepare_job(Recipe recipe, ModelSource model, const ProgressSink& progress,
                const Hardware& hardware = Hardware::detect(), std::optional<ModelSource> teacher = std::nullopt);

/// Throws InputError if the plan does not fit in memory.
void require_fit(const Job& job);

/// Downloads the weights if necessary, checks their names and shapes, and points the model and the teacher at their
/// folders. Returns notices about the weights.
std::vector<std::string> fetch_weights(Job& job, const ProgressSink& progress);

/// Returns a fingerprint of the weights that a new run starts from.
std::string base_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress);

/// Returns a fingerprint of the frozen weights, which checkpoints do not contain. Empty if all weights are trained.
std::string frozen_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress);

/// Searches for changes to the recipe, other than to `fixed_keys`, that make the job fit in memory (see plan/fit.h).
std::optional<Fit> find_fit(const Job& job, const std::set<std::string>& fixed_keys);

}  // namespace trainyard
