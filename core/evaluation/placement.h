#pragma once

#include <string>
#include <vector>

#include "saved_model/saved_model.h"

namespace trainyard {

/// Downloads the weights that the model's checkpoint does not hold, if any. Returns whether they are stored in bf16.
bool fetch_base_weights(SavedModel& model, const ProgressSink& progress);

/// Lets the ranks load the weights that the model's `run` started from, too. `base_model` is as in RunModelOptions.
/// Returns the untrained model.
SavedModel fetch_starting_weights(SavedModel& model, const std::filesystem::path& run, const std::string& base_model,
                                  const ProgressSink& progress);

/// Calls fetch_base_weights(), and resolves the model's device, layout and precision for this machine. A run
/// keeps its own where the machine allows. `overrides` are key=value for `parallel` settings and train.precision.
void place_model(SavedModel& model, const std::vector<std::string>& overrides, const ProgressSink& progress,
                 const ModelSpec* teacher = nullptr);

}  // namespace trainyard
