#pragma once

#include <functional>
#include <optional>
#include <string>

#include "plan/hardware.h"
#include "plan/plan.h"

namespace trainyard {

/// Plans a resolved recipe. Throws InputError for one that makes no sense.
using Planner = std::function<Plan(const Recipe&)>;

/// If `plan` needs more memory than there is: how much, and the cheapest change to its recipe that would fit.
std::optional<std::string> explain_misfit(const Recipe& recipe, const Plan& plan, const Hardware& hardware,
                                          const Planner& planner);

/// The host's memory for a rank's copy of its part of a checkpoint. 0 if saves must do without one.
std::int64_t affordable_snapshot_bytes(const Recipe& recipe, const Plan& plan, const Hardware& hardware);

}  // namespace trainyard
