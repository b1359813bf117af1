#pragma once

#include <cstdint>
#include <filesystem>
#include <unordered_map>

#include "base/json.h"

// Writes and reads reference.jsonl, which keeps the log-probabilities that the run's starting weights give to replies.

namespace trainyard {

/// By a hash of the sequence, the frozen weights and the precision.
using ReferenceValues = std::unordered_map<std::uint64_t, double>;

Json reference_line(const ReferenceValues& values);

/// Skips damaged lines, whose values are then computed again. Empty if the run has no such file.
ReferenceValues read_reference_values(const std::filesystem::path& run);

}  // namespace trainyard
