#pragma once

#include "job/job.h"

namespace trainyard {

/// Throws SettingError for a run that would end well and yet not do what was meant: one that cuts or drops over 5% of
/// its rows unasked, or makes no update. A run that has begun is never refused for these.
void require_meaningful(const Job& job);

}  // namespace trainyard
