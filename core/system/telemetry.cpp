#include "system/telemetry.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

#include "system/hardware.h"
#include "system/nvidia.h"

namespace trainyard {
namespace {

TelemetryReading read_gpu(const Gpu& gpu) {
  TelemetryReading reading{.name = gpu.name, .total_bytes = gpu.bytes};
  void* handle = nvidia::nvml_handle(gpu.uuid);
  const auto query = [&](const char* name, auto... arguments) {
    return handle != nullptr && nvidia::call(nvidia::nvml(), name, handle, arguments...);
  };
  struct {
    unsigned cores, memory;
  } percent{};
  constexpr int kDieSensor = 0;
  unsigned value = 0;
  if (nvidia::Memory memory; query("nvmlDeviceGetMemoryInfo", &memory)) {
    reading.used_bytes = memory.used;
    reading.total_bytes = memory.total;
  }
  if (query("nvmlDeviceGetUtilizationRates", &percent)) reading.busy = percent.cores / 100.0;
  if (query("nvmlDeviceGetTemperature", kDieSensor, &value)) reading.celsius = value;
  if (query("nvmlDeviceGetPowerUsage", &value)) reading.watts = value / 1000.0;
  return reading;
}

/// Returns the value of the first "key: value" line of a /proc file that starts with `key`.
std::string proc_field(const char* file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const std::size_t start = line.find_first_not_of(" \t", line.find(':') + 1);
    if (line.starts_with(key) && start != std::string::npos) return line.substr(start);
  }
  return {};
}

std::int64_t meminfo_bytes(std::string_view key) {
  std::int64_t kibibytes = 0;
  std::istringstream(proc_field("/proc/meminfo", key)) >> kibibytes;
  return kibibytes * 1024;
}

std::filesystem::path cpu_temperature_file() {
  std::error_code missing;
  for (const auto& sensor : std::filesystem::directory_iterator("/sys/class/hwmon", missing)) {
    std::string driver;
    std::ifstream(sensor.path() / "name") >> driver;
    if (driver == "coretemp" || driver == "k10temp") return sensor.path() / "temp1_input";
  }
  return {};
}

}  // namespace

std::vector<TelemetryReading> Telemetry::gpus() {
  static const std::vector<Gpu> kGpus = Hardware::detect().gpus;
  std::vector<TelemetryReading> all(kGpus.size());
  std::ranges::transform(kGpus, all.begin(), read_gpu);
  return all;
}

std::int64_t available_memory_bytes() { return meminfo_bytes("MemAvailable"); }

TelemetryReading Telemetry::host() {
  static const std::string name = proc_field("/proc/cpuinfo", "model name");
  static const std::filesystem::path temperature_file = cpu_temperature_file();
  const std::int64_t total = meminfo_bytes("MemTotal");
  TelemetryReading reading{name, total - available_memory_bytes(), total};
  if (double thousandths = 0; std::ifstream(temperature_file) >> thousandths) reading.celsius = thousandths / 1000;

  constexpr std::size_t kIdle = 3;
  constexpr std::size_t kWaitingForDisks = 4;
  std::array<std::int64_t, 8> ticks{};
  std::ifstream stat("/proc/stat");
  stat.ignore(3);
  for (std::int64_t& kind : ticks) stat >> kind;
  const std::int64_t all = std::reduce(ticks.begin(), ticks.end());
  const std::int64_t busy = all - ticks[kIdle] - ticks[kWaitingForDisks];
  if (all_ticks_ > 0 && all > all_ticks_) {
    reading.busy = static_cast<double>(busy - busy_ticks_) / static_cast<double>(all - all_ticks_);
  }
  all_ticks_ = all;
  busy_ticks_ = busy;
  return reading;
}

}  // namespace trainyard
