#include "data/hold_out.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace trainyard {
namespace {

using Wide = __int128_t;

std::int64_t rounded_up(double count) {
  constexpr double kRounding = 1e-12;  // 100 * 0.07 is a little above 7.
  return static_cast<std::int64_t>(std::ceil(count * (1 - kRounding)));
}

}  // namespace

HoldOut::HoldOut(std::int64_t count, double fraction)
    : count_(count),
      held_(std::min(rounded_up(static_cast<double>(count) * fraction), std::max<std::int64_t>(count - 1, 0))) {}

std::int64_t HoldOut::held_sample(std::int64_t index) const {
  const auto start = [&](std::int64_t range) { return static_cast<std::int64_t>(Wide{range} * count_ / held_); };
  // Independent of train.seed, so that runs with different seeds are validated on the same samples.
  const std::uint64_t draw = RandomKey(0).with("validation").with(index).bits();
  return start(index) + static_cast<std::int64_t>(draw % static_cast<std::uint64_t>(start(index + 1) - start(index)));
}

std::int64_t HoldOut::kept_sample(std::int64_t index) const {
  if (held_ == 0) return index;
  // The ranges before range r have r held-out samples and floor(r * kept / held) training samples.
  const auto range = static_cast<std::int64_t>((Wide{index + 1} * held_ - 1) / kept());
  return index + range + (index + range >= held_sample(range) ? 1 : 0);
}

}  // namespace trainyard
