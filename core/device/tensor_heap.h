#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <unordered_map>
#include <utility>

namespace trainyard {

/// A thread-safe heap for large CPU tensors. Freed blocks are coalesced and reused, since new pages take longer to
/// fault in than to fill. In malloc's heap, small long-lived objects would fragment the free space, and it would grow
/// with every new shape.
class TensorHeap {
 public:
  /// Aligned to a cache line. Null if the system has no more memory.
  void* allocate(std::size_t bytes);
  /// Returns the block's size, or 0 if `memory` is not from this heap.
  std::size_t deallocate(void* memory);

  [[nodiscard]] std::size_t allocated_bytes() const;
  /// The size that allocate() rounds up to.
  static std::size_t block_size(std::size_t bytes);

 private:
  bool grow_for(std::size_t bytes);
  void add_free(std::byte* begin, std::size_t bytes);
  void remove_free(std::byte* begin, std::size_t bytes);

  mutable std::mutex mutex_;
  std::map<std::byte*, std::size_t> free_by_address_;
  std::set<std::pair<std::size_t, std::byte*>> free_by_size_;
  std::unordered_map<void*, std::size_t> allocated_;
  std::size_t allocated_bytes_ = 0;
  /// Where the heap grows. It starts far from other mappings, so that it stays contiguous.
  std::byte* end_ = reinterpret_cast<std::byte*>(std::size_t{1} << 44U);  // NOLINT(performance-no-int-to-ptr)
};

}  // namespace trainyard
