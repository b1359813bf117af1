#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "system/hardware.h"

namespace trainyard {

/// Plans a resolved recipe. Throws InputError for one that makes no sense.
using Planner = std::function<Plan(const Recipe&)>;

struct Job;

struct FitChange {
  std::string_view key;
  std::string value;
  std::string_view effect;  ///< A sentence on what it does and costs.
  bool keeps_gradient = true;

  bool operator==(const FitChange&) const = default;
};

struct Fit {
  std::vector<FitChange> changes;  ///< None can be left out. Empty if the recipe fits as it is.
  std::int64_t peak_bytes = 0;     ///< On a rank's device, with them.
};

/// The cheapest changes that make a resolved recipe fit, leaving `fixed_keys` alone. It changes the gradient only if
/// nothing else is enough. Empty if nothing is.
std::optional<Fit> find_fit(const Recipe& recipe, const Hardware& hardware, const Planner& planner,
                            const std::set<std::string>& fixed_keys = {});
/// The same for a job, on this machine.
std::optional<Fit> find_fit(const Job& job, const std::set<std::string>& fixed_keys);

/// If `plan` needs more memory than there is: how much, and the cheapest change to its recipe that would fit.
std::optional<std::string> explain_misfit(const Recipe& recipe, const Plan& plan, const Hardware& hardware,
                                          const Planner& planner);

}  // namespace trainyard
