// The CUDA runtime: memory and copies.

#include <sys/mman.h>

#include <array>
#include <cstring>

#include "runtime.h"
#include "streams.h"

using namespace sim;

namespace {

void move_values(void* to, const void* from, std::size_t bytes) {
  // When values are not simulated, the host reads zeros for a loss or a norm. Larger copies are state that nothing
  // inspects.
  constexpr std::size_t kLargestResult = 4 * kMebibyte;
  if (machine().has_values) {
    std::memmove(values_at(to), values_at(from), bytes);
  } else if (!is_device_address(address_of(to)) && bytes <= kLargestResult) {
    std::memset(to, 0, bytes);
  }
}

void copy_with_host(void* to, const void* from, std::size_t bytes, Stream& stream) {
  const bool to_host = is_device_address(address_of(from));
  const void* on_host = to_host ? to : from;
  const bool pinned = is_pinned(address_of(on_host));
  const std::array<Access, 2> accesses = {{{to_host ? from : to, bytes, !to_host}, {on_host, bytes, to_host}}};
  if (const auto guard = lock()) {
    enqueue(stream,
            {to_host ? "a copy to the host" : "a copy to the device", std::span(accesses).first(pinned ? 2 : 1),
             static_cast<double>(bytes) / stream.gpu().host_speed, to_host ? Resource::kToHost : Resource::kToDevice});
    const auto move = [&] { move_values(to, from, bytes); };
    pinned ? with_pinned_access(on_host, bytes, move) : move();
  }
  if (to_host && !pinned) cudaStreamSynchronize(reinterpret_cast<cudaStream_t>(&stream));
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  use_device(current_device());
  if (has_fault("allocation") ||
      !take_memory(machine().visible.at(current_device()), static_cast<std::int64_t>(bytes))) {
    return refuse(cudaErrorMemoryAllocation);
  }
  const Address begin = reserve_addresses(bytes);
  map_memory(begin, bytes, current_device());
  return answer(memory, reinterpret_cast<void*>(begin));
}

cudaError_t cudaFree(void* memory) {
  use_device(current_device());
  if (memory == nullptr) return cudaSuccess;
  const int device = owner_of(address_of(memory), 1).value_or(current_device());
  host_waits_for_device(device);
  take_memory(machine().visible.at(device), -static_cast<std::int64_t>(unmap_memory(address_of(memory))));
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  use_device(current_device());
  const Gpu& gpu = machine().visible.at(current_device());
  answer(free, gpu.bytes - used_bytes(gpu));
  return answer(total, gpu.bytes);
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  use_device(current_device());
  *memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*memory == MAP_FAILED) return refuse(cudaErrorMemoryAllocation);
  pin(*memory, bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  host_waits_for_device(current_device());
  ::munmap(memory, unpin(memory));
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* memory, std::size_t bytes, unsigned /*flags*/) {
  use_device(current_device());
  if (bytes == 0) return refuse(cudaErrorInvalidValue);
  if (has_fault("pin")) return refuse(cudaErrorMemoryAllocation);
  pin(memory, bytes);
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* memory) {
  require_unused(address_of(memory), unpin(memory), "unpins");
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const std::optional<int> owner = owner_of(address_of(pointer), 1);
  const cudaMemoryType on_host = is_pinned(address_of(pointer)) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
  return answer(attributes, {.type = owner ? cudaMemoryTypeDevice : on_host, .device = owner.value_or(0)});
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (is_device_address(address_of(to)) == (kind == cudaMemcpyDeviceToHost) ||
      is_device_address(address_of(from)) == (kind == cudaMemcpyHostToDevice)) {
    fail("a copy's direction does not fit its addresses");
  }
  if (kind == cudaMemcpyDeviceToDevice) {
    launch_foreign_kernel("a copy on the device", stream_of(stream));
  } else {
    copy_with_host(to, from, bytes, stream_of(stream));
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* /*memory*/, int /*value*/, std::size_t /*bytes*/, cudaStream_t stream) {
  launch_foreign_kernel("a memset", stream_of(stream));
  return cudaSuccess;
}

}  // extern "C"
