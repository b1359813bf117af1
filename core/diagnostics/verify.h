#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "diagnostics/verify_result.h"
#include "recipe/recipe.h"

// The launcher's side of `trainyard verify`. It runs the engine twice in a temporary folder: in the recipe's parallel
// layout, and as a single-process reference. train/verify.h is the engine's side.

namespace trainyard {

struct Verification {
  Recipe layout;  ///< The resolved recipe that was tested.
  VerifyResult comparison;
  std::vector<std::string> notices;
};

/// Compares `steps` steps with the reference. Leaves nothing on disk, unless it is killed by SIGKILL. Throws InputError
/// before it starts anything, or std::runtime_error if an engine fails or a signal interrupts it.
Verification verify_layout(const Recipe& recipe, std::int64_t steps, const ProgressSink& progress);

/// Returns the resolved `layout` as one process, with no sharding, offload or recomputation. If `memory_error` returns
/// an error for that recipe, it turns on recomputation or moves to the CPU, and adds a notice. Throws InputError if
/// nothing fits.
Recipe reference_recipe(const Recipe& layout,
                        const std::function<std::optional<std::string>(const Recipe&)>& memory_error,
                        std::vector<std::string>& notices);

/// The relative difference that rounding errors stay below in this precision.
double default_tolerance(Precision precision);

}  // namespace trainyard
