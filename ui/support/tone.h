#pragma once

#include <cstdint>

// How a model refers to a colour without depending on the theme. The views look the colours up in ui/theme/theme.h.

namespace trainyard {

/// The meaning of a highlighted row.
enum class Tone : std::uint8_t { kMuted, kAccent, kSuccess, kWarning, kDanger };

/// A run's colour is an index below this number.
constexpr int kRunColorSlots = 8;

}  // namespace trainyard
