#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "system/hardware.h"

// Finds the settings that make a recipe fit in memory, for `--fit` and for out-of-memory errors.

namespace trainyard {

/// Plans a resolved recipe. Throws InputError for an invalid one.
using Planner = std::function<Plan(const Recipe&)>;

struct FitChange {
  std::string_view key;
  std::string value;
  std::string_view effect;  ///< A sentence on what the change does and costs.
  bool keeps_gradient = true;

  bool operator==(const FitChange&) const = default;
};

struct Fit {
  std::vector<FitChange> changes;  ///< All are necessary. Empty if the recipe already fits.
  std::int64_t peak_bytes = 0;     ///< The peak on a rank's device after the changes.
};

/// Returns the cheapest changes that make a resolved recipe fit, without touching `fixed_keys`. Changes that alter the
/// training result are a last resort. Returns nothing if no combination fits.
std::optional<Fit> find_fit(const Recipe& recipe, const Hardware& hardware, const Planner& planner,
                            const std::set<std::string>& fixed_keys = {});

/// If `plan` does not fit, returns a message with the memory needed and the cheapest changes that would fit.
std::optional<std::string> explain_memory_shortage(const Recipe& recipe, const Plan& plan, const Hardware& hardware,
                                                   const Planner& planner);

}  // namespace trainyard
