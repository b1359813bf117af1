#pragma once

#include "plan/job.h"

// Runs that would end well and yet not do what was meant. A run that has begun is never refused for these.

namespace trainyard {

/// Throws SettingError if more than 5% of the training rows would be cut or dropped. `asked` are the data settings as
/// the recipe gave them, which may ask for just that.
void require_most_rows(const Job& job, const DataSettings& asked);

/// Throws SettingError if no step would change the weights.
void require_update(const Job& job);

}  // namespace trainyard
