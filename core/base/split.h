#pragma once

#include <cstdint>

namespace trainyard {

/// The part of the data that a dataset or a row of metrics belongs to.
enum class Split : std::uint8_t { kTrain, kValidation };

}  // namespace trainyard
