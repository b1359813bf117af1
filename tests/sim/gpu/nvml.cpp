// NVML, whose header comes only with the toolkit. A handle is a Gpu's address, and 0 is success.

#include <fmt/format.h>

#include <algorithm>

#include "machine.h"

using namespace sim;

namespace {

constexpr int kInvalidArgument = 2;
constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;

template <typename Value>
int give(Value* into, const std::type_identity_t<Value>& value) {
  *into = value;
  return 0;
}

std::string uuid_text(const Gpu& gpu) {
  std::string text = "GPU";
  const std::string bytes = gpu.uuid();
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const bool begins_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", begins_group ? "-" : "", bytes[i]);
  }
  return text;
}

struct Memory {
  std::int64_t total;
  std::int64_t free;
  std::int64_t used;
};

struct Utilization {
  unsigned cores;
  unsigned memory;
};

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlInit() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return give(count, machine().all.size()); }
int nvmlSystemGetCudaDriverVersion_v2(int* version) { return give(version, machine().driver); }

int nvmlDeviceGetHandleByIndex_v2(unsigned slot, const Gpu** gpu) {
  return slot < machine().all.size() ? give(gpu, &machine().all[slot]) : kInvalidArgument;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, const Gpu** gpu) {
  const auto found = std::ranges::find(machine().all, uuid, uuid_text);
  return found != machine().all.end() ? give(gpu, &*found) : kNotFound;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, const Gpu** gpu) {
  // "domain:bus:device.0", and the bus is the slot.
  const std::string text = id;
  return nvmlDeviceGetHandleByIndex_v2(std::stoi(text.substr(text.find(':') + 1), nullptr, 16), gpu);
}

int nvmlDeviceGetName(const Gpu* gpu, char* name, unsigned size) {
  return give(name + gpu->name.copy(name, size - 1), '\0');
}

int nvmlDeviceGetMemoryInfo(const Gpu* gpu, Memory* memory) {
  const std::int64_t used = used_bytes(*gpu);
  return give(memory, {gpu->bytes, gpu->bytes - used, used});
}

int nvmlDeviceGetUtilizationRates(const Gpu* gpu, Utilization* percent) {
  return give(percent, {used_bytes(*gpu) > gpu->busy_bytes ? 100U : 0U, 0});
}

int nvmlDeviceGetTemperature(const Gpu* gpu, int /*sensor*/, unsigned* celsius) {
  return give(celsius, 40 + gpu->slot);
}
int nvmlDeviceGetPowerUsage(const Gpu* /*gpu*/, unsigned* /*milliwatts*/) { return kNotSupported; }
int nvmlDeviceGetMaxPcieLinkGeneration(const Gpu* gpu, unsigned* number) { return give(number, gpu->pcie_generation); }
int nvmlDeviceGetCurrPcieLinkWidth(const Gpu* /*gpu*/, unsigned* lanes) { return give(lanes, 16); }

int nvmlDeviceGetNvLinkState(const Gpu* gpu, int link, int* is_active) {
  return link < gpu->nvlinks ? give(is_active, 1) : kNotSupported;
}

int nvmlDeviceGetP2PStatus(const Gpu* gpu, const Gpu* other, int /*over NVLink*/, int* obstacle) {
  return give(obstacle, gpu->nvlinks > 0 && other->nvlinks > 0 ? 0 : 1);
}

// LibTorch wants these to exist.
int nvmlDeviceGetComputeRunningProcesses(const Gpu* /*gpu*/, unsigned* count, void* /*list*/) { return give(count, 0); }
int nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotSupported; }
int nvmlDeviceGetGpuFabricInfoV() { return kNotSupported; }

}  // extern "C"
