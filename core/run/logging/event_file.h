#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// The records of a TensorBoard event file, each with its length and checksums. Times are seconds since 1970.

namespace trainyard::event_file {

/// Opens a file, and tells a TensorBoard that has read an earlier one of the run to forget it.
std::string opening(double time);

using Scalars = std::vector<std::pair<std::string, float>>;
std::string scalars(double time, std::int64_t step, const Scalars& by_tag);

std::string text(double time, std::int64_t step, const std::string& tag, const std::string& markdown);

}  // namespace trainyard::event_file
