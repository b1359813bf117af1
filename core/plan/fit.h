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

}  // namespace trainyard
