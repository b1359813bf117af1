#pragma once

#include <cstdint>
#include <string_view>

namespace trainyard {

/// A counter-based random generator: a value depends only on its key, so there is no state to save or share. Example:
/// `RandomKey(seed).with("order").with(epoch).with(i).bits()`. Stored runs depend on these exact values.
class RandomKey {
 public:
  explicit constexpr RandomKey(std::uint64_t seed) : bits_(mix(seed)) {}

  [[nodiscard]] constexpr RandomKey with(std::int64_t counter) const {
    return RandomKey(bits_ + static_cast<std::uint64_t>(counter) * kStride);
  }

  [[nodiscard]] constexpr RandomKey with(std::string_view name) const {
    RandomKey key = *this;
    for (const char letter : name) key = key.with(static_cast<unsigned char>(letter));
    return key;
  }

  [[nodiscard]] constexpr std::uint64_t bits() const { return bits_; }

  /// A uniform number in the open interval (0, 1).
  [[nodiscard]] constexpr double uniform() const { return (static_cast<double>(bits_ >> 12U) + 0.5) * 0x1p-52; }

 private:
  static constexpr std::uint64_t kStride = 0x9e3779b97f4a7c15;

  // SplitMix64's output function.
  static constexpr std::uint64_t mix(std::uint64_t value) {
    value += kStride;
    value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27U)) * 0x94d049bb133111eb;
    return value ^ (value >> 31U);
  }

  std::uint64_t bits_;
};

}  // namespace trainyard
