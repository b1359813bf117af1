#pragma once

#include <optional>

#include "evaluation/inputs/general_prompts.h"
#include "plan/workload.h"

// What a run's `eval` settings need, which is known before it starts.

namespace trainyard {

/// Throws SettingError for a reward of GRPO that cannot run.
void check_rewards(const Recipe& recipe);

/// Throws SettingError for a reward or scorer that cannot run, or an eval.best that no validation would compute.
void check_eval_settings(const Recipe& recipe, const std::optional<Dataset>& validation);

/// Returns a load that covers `load`, answers to up to `rows` of `validation` (which may be null), and the prompts.
GenerationLoad with_evaluation(GenerationLoad load, const Recipe& recipe, const Dataset* validation, std::int64_t rows,
                               const std::vector<GeneralPrompt>& prompts);

}  // namespace trainyard
