#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace trainyard::text {

/// A hash table keyed by two numbers that are not negative. Unlike std::unordered_map it follows no pointer, and
/// looking pairs up is most of what merging does.
template <typename Value>
class PairTable {
 public:
  [[nodiscard]] const Value* find(std::int32_t first, std::int32_t second) const {
    const Slot& slot = slots_[place_of(first, second)];
    return slot.first < 0 ? nullptr : &slot.value;
  }

  void set(std::int32_t first, std::int32_t second, Value value) {
    if (2 * ++count_ > slots_.size()) grow();
    slots_[place_of(first, second)] = {.first = first, .second = second, .value = value};
  }

 private:
  struct Slot {
    std::int32_t first = -1;
    std::int32_t second = -1;
    Value value{};
  };

  /// The pair's slot, or the free one that it would take.
  [[nodiscard]] std::size_t place_of(std::int32_t first, std::int32_t second) const {
    const std::uint64_t mixed = (static_cast<std::uint64_t>(first) * 0x9E3779B97F4A7C15U) +
                                (static_cast<std::uint64_t>(second) * 0xC2B2AE3D27D4EB4FU);
    for (std::size_t place = mixed >> 32U;; ++place) {
      place &= slots_.size() - 1;
      const Slot& slot = slots_[place];
      if (slot.first < 0 || (slot.first == first && slot.second == second)) return place;
    }
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    for (const Slot& slot : old) {
      if (slot.first >= 0) slots_[place_of(slot.first, slot.second)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t count_ = 0;
};

}  // namespace trainyard::text
