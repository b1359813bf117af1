#include "device/memory.h"

#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <iostream>
#include <mutex>

#include "base/failure_words.h"
#include "base/system.h"
#include "base/wording.h"
#include "device/cuda.h"

namespace trainyard {
namespace {

void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  TORCH_CHECK_WITH(OutOfMemoryError, posix_memalign(&memory, alignment, bytes) == 0, "The host is ",
                   failure_words::kOutOfMemory, " for a tensor of ", describe_bytes(static_cast<std::int64_t>(bytes)),
                   ".");
  return memory;
}

void free_aligned(void* memory) {
  std::free(memory);  // NOLINT(cppcoreguidelines-no-malloc): posix_memalign's counterpart.
}

class CountingAllocator final : public c10::Allocator {
 public:
  /// Never destroyed, since LibTorch's own statics may outlive ours.
  static CountingAllocator& instance() {
    static auto* const kInstance = new CountingAllocator();
    return *kInstance;
  }

  [[nodiscard]] std::int64_t peak() const { return peak_; }
  void forget_peak() { peak_ = live_.load(); }

  c10::DataPtr allocate(std::size_t bytes) override {
    constexpr std::size_t kVectorAlignment = 64;
    void* memory = bytes == 0 ? nullptr : allocate_aligned(bytes, kVectorAlignment);
    const std::int64_t live = live_ += size_of(memory);
    for (std::int64_t peak = peak_; live > peak && !peak_.compare_exchange_weak(peak, live);) {
    }
    return {memory, memory, &deallocate, at::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &deallocate; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static std::int64_t size_of(void* memory) { return static_cast<std::int64_t>(malloc_usable_size(memory)); }

  static void deallocate(void* memory) {
    instance().live_ -= size_of(memory);
    free_aligned(memory);
  }

  std::atomic<std::int64_t> live_ = 0;
  std::atomic<std::int64_t> peak_ = 0;
};

}  // namespace

void count_host_tensors() { c10::SetCPUAllocator(&CountingAllocator::instance(), /*priority=*/1); }

Tensor pinned_tensor(std::int64_t elements, at::ScalarType type, at::Device device) {
  // LibTorch's pinned blocks round up to a power of two, which could nearly double what is offloaded.
  constexpr std::size_t kPage = 4096;
  const std::size_t bytes = (elements * c10::elementSize(type) + kPage - 1) / kPage * kPage;
  void* memory = allocate_aligned(bytes, kPage);
  // Only a hint. Faulting small pages in takes several times as long as filling them.
  madvise(memory, bytes, MADV_HUGEPAGE);
  const bool is_pinned = backend_of(device).is_gpu && cuda::pin(memory, bytes);
  if (backend_of(device).is_gpu && !is_pinned) {
    static std::once_flag warned;
    std::call_once(warned, [] { std::cerr << "warning: Host memory cannot be pinned, so copies are slower.\n"; });
  }
  const auto release = [is_pinned](void* block) {
    if (is_pinned) cuda::unpin(block);
    free_aligned(block);
  };
  return at::from_blob(memory, {elements}, release, type, at::kCPU);
}

void free_storage(const Tensor& tensor) {
  tensor.storage().set_data_ptr_noswap({nullptr, tensor.device()});
  tensor.storage().set_nbytes(std::size_t{0});
}

bool is_out_of_memory(const std::exception& error) {
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr) return true;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return true;
  // The libraries' own errors have no type to tell them by.
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  const std::string_view message = torch_error != nullptr ? torch_error->what_without_backtrace() : "";
  constexpr std::array kWords = {"out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED", "Failed to CUDA calloc"};
  return std::ranges::any_of(kWords, [&](const char* words) { return message.find(words) != std::string_view::npos; });
}

void return_freed_host_memory() { malloc_trim(0); }

std::int64_t peak_tensor_bytes(at::Device device) {
  return backend_of(device).is_gpu ? cuda::peak_bytes(device.index()) : CountingAllocator::instance().peak();
}

void forget_peak(at::Device device) {
  if (backend_of(device).is_gpu) cuda::forget_peak(device.index());
  CountingAllocator::instance().forget_peak();
}

std::int64_t peak_bytes(at::Device device) {
  return backend_of(device).is_gpu ? peak_tensor_bytes(device) : peak_resident_bytes();
}

}  // namespace trainyard
