#pragma once

#include <vector>

#include "base/json.h"
#include "metrics/metrics.h"
#include "parallel/executor.h"

// The metrics of a mixture of experts, which docs/reference/experts.md defines.

namespace trainyard {

/// Adds this rank's tallies to its part of the step's all-gather: those of its own layers, if it had any tokens.
void add_expert_tallies(Json& own, const Score& score, const ModelSpec& model);

/// Sets balance_loss, expert_load and idle_experts from all ranks' parts. A model without experts has none.
void set_expert_metrics(MetricsRow& row, const std::vector<Json>& ranks, std::int64_t supervised_tokens);

}  // namespace trainyard
