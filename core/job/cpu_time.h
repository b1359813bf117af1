#pragma once

#include <array>
#include <optional>

#include "job/job.h"

namespace trainyard {

/// Returns a low and a high estimate, in seconds, of all training steps of a text model on the CPU.
std::optional<std::array<double, 2>> estimate_cpu_seconds(const Job& job);

}  // namespace trainyard
