#include "device/simulation.h"

#include <dlfcn.h>

namespace trainyard {
namespace {

auto announcement() {
  static void* const kSymbol = dlsym(RTLD_DEFAULT, "trainyard_simulated_gpus_hold_values");
  return reinterpret_cast<bool (*)()>(kSymbol);
}

}  // namespace

bool is_simulated(c10::Device device) { return !device.is_cpu() && announcement() != nullptr; }

bool holds_values(c10::Device device) { return !is_simulated(device) || announcement()(); }

}  // namespace trainyard
