#pragma once

#include <cstdint>

namespace trainyard {

/// Which of `count` samples are held out for validation: one from each of `held` equal stretches. Both parts keep
/// their order, and nothing is stored for a sample. Stored runs depend on this exact choice.
class HoldOut {
 public:
  /// Holds the fraction, rounded up, but keeps at least one.
  HoldOut(std::int64_t count, double fraction);

  [[nodiscard]] std::int64_t held() const { return held_; }
  [[nodiscard]] std::int64_t kept() const { return count_ - held_; }

  /// Each gives the number among all of the sample that has `index` in its part.
  [[nodiscard]] std::int64_t held_sample(std::int64_t index) const;
  [[nodiscard]] std::int64_t kept_sample(std::int64_t index) const;

 private:
  std::int64_t count_;
  std::int64_t held_;
};

}  // namespace trainyard
