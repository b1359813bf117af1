#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <string>

// Calls into the CUDA driver and NVML, which are loaded at run time so that no program links against them. call()
// returns true on success.

namespace trainyard::nvidia {

template <typename... Arguments>
bool call(void* library, const char* name, Arguments... arguments) {
  if (library == nullptr) return false;
  const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

/// Null if it is not installed.
inline void* driver() {
  static void* const kLibrary = ::dlopen("libcuda.so.1", RTLD_NOW);
  return kLibrary;
}

inline void* nvml() {
  static void* const kLibrary = ::dlopen("libnvidia-ml.so.1", RTLD_NOW);
  static const bool kIsReady = call(kLibrary, "nvmlInit_v2");
  return kIsReady ? kLibrary : nullptr;
}

/// NVML numbers GPUs in its own order, so only a UUID finds the one that CUDA means. Null if NVML does not know it.
inline void* nvml_handle(const std::string& uuid) {
  void* handle = nullptr;
  return call(nvml(), "nvmlDeviceGetHandleByUUID", uuid.c_str(), &handle) ? handle : nullptr;
}

struct Memory {
  std::int64_t total = 0;
  std::int64_t free = 0;
  std::int64_t used = 0;
};

}  // namespace trainyard::nvidia
