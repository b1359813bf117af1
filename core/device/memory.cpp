#include "device/memory.h"

#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "base/format.h"
#include "base/messages.h"
#include "base/system.h"
#include "device/cuda.h"
#include "device/tensor_heap.h"

namespace trainyard {
namespace {

/// Smaller tensors use malloc, so that they do not fragment the tensor heap.
constexpr std::size_t kLargeBytes = 16 << 10;
constexpr std::size_t kVectorAlignment = 64;

/// Never destroyed, since LibTorch's own statics may outlive ours.
TensorHeap& heap() {
  static auto* const kHeap = new TensorHeap();
  return *kHeap;
}

void* checked(void* memory, std::size_t bytes) {
  TORCH_CHECK_WITH(OutOfMemoryError, memory != nullptr, "The host is out of memory for a tensor of ",
                   describe_bytes(static_cast<std::int64_t>(bytes)), ".");
  return memory;
}

void* allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  return checked(posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr, bytes);
}

/// Frees a block from the heap or from allocate_aligned(), and returns its size.
std::size_t release(void* memory) {
  if (const std::size_t bytes = heap().deallocate(memory); bytes > 0) return bytes;
  const std::size_t bytes = malloc_usable_size(memory);
  std::free(memory);  // NOLINT(cppcoreguidelines-no-malloc): posix_memalign's counterpart.
  return bytes;
}

class CountingAllocator final : public c10::Allocator {
 public:
  /// Never destroyed, since LibTorch's own statics may outlive ours.
  static CountingAllocator& instance() {
    static auto* const kInstance = new CountingAllocator();
    return *kInstance;
  }

  [[nodiscard]] std::int64_t peak() const { return peak_; }
  void reset_peak_memory() { peak_ = live_.load(); }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* memory = nullptr;
    std::size_t size = 0;
    if (bytes >= kLargeBytes) {
      memory = checked(heap().allocate(bytes), bytes);
      size = TensorHeap::block_size(bytes);
    } else if (bytes > 0) {
      memory = allocate_aligned(bytes, kVectorAlignment);
      size = malloc_usable_size(memory);
    }
    const std::int64_t live = live_ += static_cast<std::int64_t>(size);
    for (std::int64_t peak = peak_; live > peak && !peak_.compare_exchange_weak(peak, live);) {
    }
    return {memory, memory, &deallocate, at::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &deallocate; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static void deallocate(void* memory) { instance().live_ -= static_cast<std::int64_t>(release(memory)); }

  std::atomic<std::int64_t> live_ = 0;
  std::atomic<std::int64_t> peak_ = 0;
};

}  // namespace

void count_host_tensors() { c10::SetCPUAllocator(&CountingAllocator::instance(), /*priority=*/1); }

Tensor pinned_tensor(std::int64_t elements, at::ScalarType dtype, at::Device device) {
  // LibTorch's pinned blocks round up to a power of two, which could nearly double what is offloaded.
  constexpr std::size_t kPage = 4096;
  const std::size_t bytes = (elements * c10::elementSize(dtype) + kPage - 1) / kPage * kPage;
  if (!backend_of(device).is_gpu && bytes > 0) {
    return at::from_blob(checked(heap().allocate(bytes), bytes), {elements}, release, dtype, at::kCPU);
  }
  void* memory = allocate_aligned(bytes, kPage);
  // Only a hint. Faulting small pages in takes several times as long as filling them.
  madvise(memory, bytes, MADV_HUGEPAGE);
  const bool is_pinned = backend_of(device).is_gpu && cuda::pin(memory, bytes);
  if (backend_of(device).is_gpu && !is_pinned) {
    static std::once_flag warned;
    std::call_once(warned, [] { print_warning("Host memory cannot be pinned, so copies are slower."); });
  }
  const auto unpin = [is_pinned](void* block) {
    if (is_pinned) cuda::unpin(block);
    release(block);
  };
  return at::from_blob(memory, {elements}, unpin, dtype, at::kCPU);
}

void prefault_host_memory(std::int64_t bytes) try {
  const std::int64_t missing = bytes - static_cast<std::int64_t>(heap().allocated_bytes());
  if (missing > 0) pinned_tensor(missing, at::kByte, at::kCPU).zero_();
} catch (const c10::OutOfMemoryError&) {
  // The plan is an estimate, and the steps may need less.
  return;
}

void free_storage(const Tensor& tensor) {
  tensor.storage().set_data_ptr_noswap({nullptr, tensor.device()});
  tensor.storage().set_nbytes(std::size_t{0});
}

bool is_out_of_memory(const std::exception& error) {
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr) return true;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return true;
  // The CUDA libraries' errors have no distinct exception type.
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  const std::string_view message = torch_error != nullptr ? torch_error->what_without_backtrace() : "";
  constexpr std::array kPatterns = {"out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED", "Failed to CUDA calloc"};
  return std::ranges::any_of(kPatterns,
                             [&](const char* pattern) { return message.find(pattern) != std::string_view::npos; });
}

void trim_host_memory() { malloc_trim(0); }

std::int64_t peak_tensor_bytes(at::Device device) {
  return backend_of(device).is_gpu ? cuda::peak_bytes(device.index()) : CountingAllocator::instance().peak();
}

void reset_peak_memory(at::Device device) {
  if (backend_of(device).is_gpu) cuda::reset_peak_memory(device.index());
  CountingAllocator::instance().reset_peak_memory();
}

std::int64_t peak_bytes(at::Device device) {
  return backend_of(device).is_gpu ? peak_tensor_bytes(device) : peak_resident_bytes();
}

}  // namespace trainyard
