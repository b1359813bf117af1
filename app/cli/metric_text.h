#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "metrics/metrics.h"

// How the terminal words a row of metrics. The row itself shows which kind of task wrote it.

namespace trainyard::cli {

/// The few values that show how a run is doing. GRPO has its reward instead of the loss, which stays near 0.
std::vector<NamedValue> key_metrics(const MetricsRow& row);

/// Those, and then every other metric that is not a diagnostic.
std::vector<NamedValue> quality_metrics(const MetricsRow& row);

/// Returns "loss 0.8123, token accuracy 81.2%".
std::string describe_metrics(const std::vector<NamedValue>& values, std::string_view accuracy_name = "accuracy");

}  // namespace trainyard::cli
