#pragma once

#include <cstdint>

namespace trainyard {

/// kGeglu gates with the tanh approximation of GELU.
enum class Activation : std::uint8_t { kSwiglu, kGeglu, kGelu, kGeluTanh };

inline bool is_gated(Activation activation) {
  return activation == Activation::kSwiglu || activation == Activation::kGeglu;
}

}  // namespace trainyard
