#include "schedule/loss_scale.h"

#include <algorithm>

namespace trainyard {

LossScale LossScale::after_step(bool overflowed, const LossScaleSettings& settings) const {
  // A zero gradient never overflows, so without a cap the scale itself could grow to infinity.
  constexpr double kMaxScale = 0x1p32;
  if (!overflowed) {
    if (settings.dynamic && clean_steps + 1 >= settings.window) return {value < kMaxScale ? 2 * value : value};
    return {value, clean_steps + 1, settings.consecutive_hysteresis ? 0 : overflows};
  }
  if (!settings.dynamic || value <= settings.min) return {value, 0, overflows + 1, overflows_at_min + 1};
  const bool lowers = overflows + 1 >= settings.hysteresis;
  return {lowers ? std::max(value / 2, settings.min) : value, 0, overflows + 1};
}

}  // namespace trainyard
