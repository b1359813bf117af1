#pragma once

#include "base/json.h"
#include "job/job.h"

// What `preview --details` adds.

namespace trainyard::cli {

/// Where a training sample comes from, and what it takes to draw it.
Json sample_details(const Job& job, std::int64_t index);

/// The number of samples, their lengths or classes, and what became of the rows.
Json data_overview(const Job& job);

}  // namespace trainyard::cli
