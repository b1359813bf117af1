#pragma once

#include "data/dataset.h"
#include "data/row_report.h"

namespace trainyard {

/// The validation rows whose tokens are also a training row's. Both datasets are text, and where they are parts of one,
/// its samples must be its rows.
RowTally find_shared_rows(const Dataset& train, const Dataset& validation);

}  // namespace trainyard
