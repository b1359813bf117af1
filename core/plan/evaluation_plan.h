#pragma once

#include "plan/plan.h"

namespace trainyard {

/// Returns a plan in the recipe's parallel layout in which every tensor is frozen. `recipe` must be resolved, except
/// that an automatic ZeRO stage shards the weights only if they do not fit otherwise. Throws TypedError if they never
/// do. `teacher` becomes Plan::teacher.
Plan make_evaluation_plan(const Recipe& recipe, ModelSpec model, const GenerationLoad& load, const RankDevice& device,
                          const ModelSpec* teacher = nullptr);

}  // namespace trainyard
