#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "diagnostics/verify_result.h"
#include "recipe/recipe.h"

// `trainyard verify`, from the outside: it starts the engine twice in a scratch folder. train/verify.h is the inside.

namespace trainyard {

struct Verification {
  Recipe layout;  ///< Resolved.
  Verdict verdict;
  std::vector<std::string> notices;
};

/// Compares `steps` steps. Leaves nothing on the disk, however it ends short of SIGKILL. Throws InputError before it
/// starts anything, or std::runtime_error if an engine fails or a signal ends it.
Verification verify_layout(const Recipe& recipe, std::int64_t steps, const ProgressSink& progress);

/// The resolved `layout` as one process with nothing divided, moved or recomputed. Where `misfit` gives a reason why
/// that does not fit, it recomputes or moves to the CPU, and says so in `notices`; or it throws InputError.
Recipe plain_process(const Recipe& layout, const std::function<std::optional<std::string>(const Recipe&)>& misfit,
                     std::vector<std::string>& notices);

/// The relative difference that rounding stays below.
double default_tolerance(Precision precision);

}  // namespace trainyard
