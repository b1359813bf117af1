// When preloaded, flips one bit of each large message received from a socket. When loaded as libcuda.so.1, fakes an
// NVIDIA driver for the CUDA version in $DRIVER_CUDA, with $DRIVER_GPUS GPUs.

#include <dlfcn.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

namespace {

int number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? 0 : std::stoi(value);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

ssize_t recv(int socket, void* buffer, std::size_t size, int flags) {
  constexpr ssize_t kLarge = 4096;
  static const auto kReal = reinterpret_cast<decltype(&recv)>(dlsym(RTLD_NEXT, "recv"));
  const ssize_t received = kReal(socket, buffer, size, flags);
  if (received > kLarge) std::span(static_cast<std::byte*>(buffer), size)[2] ^= std::byte{0x10};
  return received;
}

int cuInit(unsigned /*flags*/) {
  constexpr int kNoDevice = 100;
  return number_in("DRIVER_GPUS") > 0 ? 0 : kNoDevice;
}

int cuDriverGetVersion(int* version) {
  *version = number_in("DRIVER_CUDA");
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = number_in("DRIVER_GPUS");
  return 0;
}

/// A Pascal GPU.
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  constexpr int kMajor = 75;
  *value = attribute == kMajor ? 6 : 1;
  return 0;
}

int cuDeviceGetName(char* name, int size, int /*device*/) {
  std::string_view("An old GPU").copy(name, size);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
