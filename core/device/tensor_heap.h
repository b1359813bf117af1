#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

namespace trainyard {

/// The host's memory for large tensors. Freed blocks are merged and used again, since fresh pages cost more to fault in
/// than to fill. In malloc's heap, small objects that live long would settle between the blocks and keep them apart,
/// so that it would grow with every new shape. Safe to use from several threads.
class TensorHeap {
 public:
  /// Aligned to a cache line. Null if the system has no more memory.
  void* take(std::size_t bytes);
  /// Returns the block's size, or 0 if `memory` is not from here.
  std::size_t give_back(void* memory);

  [[nodiscard]] std::size_t taken_bytes() const;
  /// What take() rounds to.
  static std::size_t block_size(std::size_t bytes);

 private:
  bool grow_for(std::size_t bytes);
  void add_free(std::byte* begin, std::size_t bytes);
  void remove_free(std::byte* begin, std::size_t bytes);

  mutable std::mutex mutex_;
  std::map<std::byte*, std::size_t> free_by_place_;
  std::set<std::pair<std::size_t, std::byte*>> free_by_size_;
  std::unordered_map<void*, std::size_t> taken_;
  std::size_t taken_bytes_ = 0;
  /// Where it grows. At first far from all else that the system maps, so that it stays in one piece.
  std::byte* end_ = reinterpret_cast<std::byte*>(std::size_t{1} << 44U);  // NOLINT(performance-no-int-to-ptr)
};

}  // namespace trainyard
