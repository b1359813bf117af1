#pragma once

#include <cstdint>

namespace trainyard {

/// Chooses which of `count` samples are held out for validation: one from each of `held` equal ranges. Both parts keep
/// their order, and nothing is stored per sample. Saved runs depend on this exact choice.
class HoldOut {
 public:
  /// Holds out the fraction, rounded up, but keeps at least one training sample.
  HoldOut(std::int64_t count, double fraction);

  [[nodiscard]] std::int64_t held() const { return held_; }
  [[nodiscard]] std::int64_t kept() const { return count_ - held_; }

  /// These map an index within the held-out or kept part to an index among all samples.
  [[nodiscard]] std::int64_t held_sample(std::int64_t index) const;
  [[nodiscard]] std::int64_t kept_sample(std::int64_t index) const;

 private:
  std::int64_t count_;
  std::int64_t held_;
};

}  // namespace trainyard
