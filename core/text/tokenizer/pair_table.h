#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace trainyard::text {

/// An open-addressing hash table keyed by two non-negative integers. Pair lookups dominate BPE, and this avoids
/// std::unordered_map's pointer chasing.
template <typename Value>
class PairTable {
 public:
  [[nodiscard]] const Value* find(std::int32_t first, std::int32_t second) const {
    const Slot& slot = slots_[slot_index(first, second)];
    return slot.first < 0 ? nullptr : &slot.value;
  }

  void set(std::int32_t first, std::int32_t second, Value value) {
    if (2 * ++count_ > slots_.size()) grow();
    slots_[slot_index(first, second)] = {.first = first, .second = second, .value = value};
  }

 private:
  struct Slot {
    std::int32_t first = -1;
    std::int32_t second = -1;
    Value value{};
  };

  /// Returns the index of the pair's slot, or of the free slot where it belongs.
  [[nodiscard]] std::size_t slot_index(std::int32_t first, std::int32_t second) const {
    const std::uint64_t mixed = (static_cast<std::uint64_t>(first) * 0x9E3779B97F4A7C15U) +
                                (static_cast<std::uint64_t>(second) * 0xC2B2AE3D27D4EB4FU);
    for (std::size_t index = mixed >> 32U;; ++index) {
      index &= slots_.size() - 1;
      const Slot& slot = slots_[index];
      if (slot.first < 0 || (slot.first == first && slot.second == second)) return index;
    }
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    for (const Slot& slot : old) {
      if (slot.first >= 0) slots_[slot_index(slot.first, slot.second)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t count_ = 0;
};

}  // namespace trainyard::text
