#include "device/tensor_heap.h"

#include <sys/mman.h>

#include <iterator>

namespace trainyard {
namespace {

std::size_t rounded_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// `address` is a hint, which the system follows if the range is free.
void* map_at(std::byte* address, std::size_t bytes) {
  return ::mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

}  // namespace

std::size_t TensorHeap::block_size(std::size_t bytes) { return rounded_up(bytes, 64); }

void* TensorHeap::allocate(std::size_t bytes) {
  bytes = block_size(bytes);
  const std::scoped_lock lock(mutex_);
  // Best fit, and the lowest address among equal sizes.
  const auto best_fit = [&] { return free_by_size_.lower_bound({bytes, nullptr}); };
  if (best_fit() == free_by_size_.end() && !grow_for(bytes)) return nullptr;
  const auto [size, begin] = *best_fit();
  remove_free(begin, size);
  if (size > bytes) add_free(begin + bytes, size - bytes);
  allocated_.emplace(begin, bytes);
  allocated_bytes_ += bytes;
  return begin;
}

std::size_t TensorHeap::deallocate(void* memory) {
  const std::scoped_lock lock(mutex_);
  const auto block = allocated_.extract(memory);
  if (block.empty()) return 0;
  add_free(static_cast<std::byte*>(memory), block.mapped());
  allocated_bytes_ -= block.mapped();
  return block.mapped();
}

std::size_t TensorHeap::allocated_bytes() const {
  const std::scoped_lock lock(mutex_);
  return allocated_bytes_;
}

/// Address space is not reserved ahead, since `ulimit -v` would count it.
bool TensorHeap::grow_for(std::size_t bytes) {
  constexpr std::size_t kLargestPage = 64 << 10;
  std::size_t free_at_end = 0;
  if (const auto after = free_by_address_.lower_bound(end_); after != free_by_address_.begin()) {
    const auto& [begin, size] = *std::prev(after);
    if (begin + size == end_) free_at_end = size;
  }
  std::size_t added = rounded_up(bytes - free_at_end, kLargestPage);
  void* memory = map_at(end_, added);
  if (memory == MAP_FAILED) return false;
  if (memory == end_) {
    end_ += added;
  } else {
    // The address is taken or unavailable, so the block is mapped elsewhere.
    ::munmap(memory, added);
    added = rounded_up(bytes, kLargestPage);
    memory = map_at(nullptr, added);
    if (memory == MAP_FAILED) return false;
  }
  // Only a hint. Huge pages are faulted in several times as fast.
  ::madvise(memory, added, MADV_HUGEPAGE);
  add_free(static_cast<std::byte*>(memory), added);
  return true;
}

void TensorHeap::add_free(std::byte* begin, std::size_t bytes) {
  if (const auto after = free_by_address_.find(begin + bytes); after != free_by_address_.end()) {
    bytes += after->second;
    remove_free(after->first, after->second);
  }
  if (const auto after = free_by_address_.lower_bound(begin); after != free_by_address_.begin()) {
    if (const auto [before, size] = *std::prev(after); before + size == begin) {
      remove_free(before, size);
      begin = before;
      bytes += size;
    }
  }
  free_by_address_.emplace(begin, bytes);
  free_by_size_.emplace(bytes, begin);
}

void TensorHeap::remove_free(std::byte* begin, std::size_t bytes) {
  free_by_address_.erase(begin);
  free_by_size_.erase({bytes, begin});
}

}  // namespace trainyard
