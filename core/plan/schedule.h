#pragma once

#include <cstdint>

#include "recipe/recipe.h"

namespace trainyard {

/// The rate of the update that follows `updates` earlier ones, in a run of `total`. Equal to transformers' schedules,
/// so the first update of a warm-up has rate 0.
double learning_rate(const Recipe& recipe, std::int64_t updates, std::int64_t total);

}  // namespace trainyard
