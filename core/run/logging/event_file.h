#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// The records of a TensorBoard event file, each with its length and checksums. Times are seconds since 1970.

namespace trainyard::event_file {

/// The first records of a file. They make TensorBoard discard what it has read from the run's earlier files.
std::string opening(double time);

using Scalars = std::vector<std::pair<std::string, float>>;
std::string scalars(double time, std::int64_t step, const Scalars& by_tag);

std::string text(double time, std::int64_t step, const std::string& tag, const std::string& markdown);

}  // namespace trainyard::event_file
