#pragma once

#include <functional>
#include <string>
#include <vector>

#include "job/job.h"
#include "verdict/evaluation.h"

// The last stage of an evaluation, for `trainyard eval` and for a run's own verdict.

namespace trainyard {

/// Returns a hub name or a preset as it is, and a folder's name without its path.
std::string model_name(const std::string& name);

/// The name of what a run started from: another run, or a model.
std::string base_name(const ModelSource& model);

/// Runs the scorers, or those that suit the rows if none is named, and completes `evaluation.info`. `recipe` is the one
/// that the rows were scored with. `trained` is the job of the model's run, or null. Throws InputError.
void finish_evaluation(Evaluation& evaluation, const std::vector<std::string>& scorers, const Recipe& recipe,
                       const Job* trained, const std::function<void()>& on_tick = {});

}  // namespace trainyard
