#pragma once

#include <QString>
#include <functional>

#include "run/records.h"

namespace trainyard::testing {

/// Writes and registers a finished run whose metrics come from `rowOf`. It has no model and no checkpoint.
void makeRun(const QString& folder, std::int64_t steps, const std::function<MetricsRow(std::int64_t step)>& rowOf,
             const std::vector<std::string>& overrides = {});

}  // namespace trainyard::testing
