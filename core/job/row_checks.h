#pragma once

#include "job/job.h"

// Checks that the rows give a task's objective what it needs. Each does nothing for other tasks.

namespace trainyard {

/// Adds a notice, with the weight to use, if KTO's good and bad replies are far from balanced.
void check_rating_balance(Job& job);

/// Throws SettingError if KTO's training rows are all good, or all bad.
void require_both_ratings(const Job& job);

/// Throws SettingError if one of GRPO's rewards compares with a reference answer that a row lacks.
void require_references(const Job& job);

}  // namespace trainyard
