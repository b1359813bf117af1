#pragma once

#include "plan/plan.h"
#include "system/hardware.h"

// Searches for the fastest parallel layout that fits in memory.

namespace trainyard {

/// Sets the ZeRO stage, micro-batch size, recomputed layers and reduction overlap of a plan whose chunks are laid out.
/// Settings left at `auto` minimize the estimated step time among the layouts that fit with a safety margin, or the
/// memory if none does.
void choose_layout(Plan& plan, const Recipe& recipe, const Workload& workload);

/// Like make_plan(), but with `parallel.pipeline: auto` it also tries pipelines, and picks one that is clearly faster.
Plan make_fastest_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload,
                       const Hardware& hardware);

}  // namespace trainyard
