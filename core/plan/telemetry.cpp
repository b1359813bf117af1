#include "plan/telemetry.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

namespace trainyard {
namespace {

/// Calls NVML, which comes with the driver and so is loaded at run time. True on success.
template <typename... Arguments>
bool call_nvml(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (library == nullptr) return false;
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  return function != nullptr && function(arguments...) == 0;
}

Vitals vitals_of(void* card) {
  struct {
    std::uint64_t total, free, used;
  } memory{};
  struct {
    unsigned cores, memory;
  } percent{};
  constexpr int kDieSensor = 0;
  std::array<char, 96> name{};
  unsigned figure = 0;

  call_nvml("nvmlDeviceGetName", card, name.data(), unsigned{name.size()});
  call_nvml("nvmlDeviceGetMemoryInfo", card, &memory);
  Vitals vitals{name.data(), static_cast<std::int64_t>(memory.used), static_cast<std::int64_t>(memory.total)};
  if (call_nvml("nvmlDeviceGetUtilizationRates", card, &percent)) vitals.busy = percent.cores / 100.0;
  if (call_nvml("nvmlDeviceGetTemperature", card, kDieSensor, &figure)) vitals.celsius = figure;
  if (call_nvml("nvmlDeviceGetPowerUsage", card, &figure)) vitals.watts = figure / 1000.0;
  return vitals;
}

/// What follows the colon in the first line of a file in /proc that begins with `key`.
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

std::filesystem::path processor_thermometer() {
  std::error_code missing;
  for (const auto& sensor : std::filesystem::directory_iterator("/sys/class/hwmon", missing)) {
    std::string driver;
    std::ifstream(sensor.path() / "name") >> driver;
    if (driver == "coretemp" || driver == "k10temp") return sensor.path() / "temp1_input";
  }
  return {};
}

}  // namespace

std::vector<Vitals> Telemetry::cards() {
  static const bool has_driver = call_nvml("nvmlInit_v2");
  unsigned count = 0;
  if (!has_driver || !call_nvml("nvmlDeviceGetCount_v2", &count)) return {};
  std::vector<Vitals> cards(count);
  for (unsigned index = 0; index < count; ++index) {
    if (void* card = nullptr; call_nvml("nvmlDeviceGetHandleByIndex_v2", index, &card)) cards[index] = vitals_of(card);
  }
  return cards;
}

Vitals Telemetry::host() {
  static const std::string name = proc_field("/proc/cpuinfo", "model name");
  static const std::filesystem::path thermometer = processor_thermometer();
  const std::int64_t total = meminfo_bytes("MemTotal");
  Vitals vitals{name, total - meminfo_bytes("MemAvailable"), total};
  if (double thousandths = 0; std::ifstream(thermometer) >> thousandths) vitals.celsius = thousandths / 1000;

  constexpr std::size_t kIdle = 3;
  constexpr std::size_t kWaitingForDisks = 4;
  std::array<std::int64_t, 8> ticks{};
  std::ifstream stat("/proc/stat");
  stat.ignore(3);
  for (std::int64_t& kind : ticks) stat >> kind;
  const std::int64_t all = std::reduce(ticks.begin(), ticks.end());
  const std::int64_t busy = all - ticks[kIdle] - ticks[kWaitingForDisks];
  if (all_ticks_ > 0 && all > all_ticks_) {
    vitals.busy = static_cast<double>(busy - busy_ticks_) / static_cast<double>(all - all_ticks_);
  }
  all_ticks_ = all;
  busy_ticks_ = busy;
  return vitals;
}

}  // namespace trainyard
