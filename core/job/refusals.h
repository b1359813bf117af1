#pragma once

#include "job/job.h"

namespace trainyard {

/// Throws SettingError for a run that would finish without doing what the user meant: one that truncates or drops over
/// 5% of its rows without being asked to, or that never updates the weights. A run that has already started is exempt.
void require_useful_run(const Job& job);

}  // namespace trainyard
