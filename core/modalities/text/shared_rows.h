#pragma once

#include "data/dataset.h"
#include "data/io/row_report.h"

namespace trainyard {

/// Finds validation rows whose tokens equal a training row's. Both datasets must be text. If they are parts of one
/// dataset, it must have one sample per row.
RowTally find_shared_rows(const Dataset& train, const Dataset& validation);

}  // namespace trainyard
