#pragma once

#include "plan/plan.h"
#include "system/hardware.h"

namespace trainyard {

/// Gives a plan whose chunks are laid out its ZeRO stage, micro-batches, recomputed layers and overlap of reductions.
/// What the recipe leaves to `auto` is chosen for the shortest estimated step that fits with room to spare. If none
/// does, it is chosen for the least memory.
void choose_layout(Plan& plan, const Recipe& recipe, const Workload& workload);

/// As make_plan(), on this machine. Where the recipe leaves the pipeline to `auto`, it takes one that is clearly
/// faster.
Plan make_fastest_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload,
                       const Hardware& hardware);

}  // namespace trainyard
