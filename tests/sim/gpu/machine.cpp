#include "machine.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

namespace sim {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gpu, slot, name, capability, bytes, context_bytes, busy_bytes, multiprocessors,
                                   threads_per_multiprocessor, shared_bytes, clock_mhz, memory_clock_mhz,
                                   memory_bus_bits, pcie_generation, nvlinks, half_flops, fp32_flops, memory_speed,
                                   host_speed, link_speed)

namespace {

constexpr std::size_t kMostGpus = 16;

const nlohmann::json& description() {
  static const auto* const kDescription = [] {
    const char* text = std::getenv("TRAINYARD_SIM");
    return new nlohmann::json(nlohmann::json::parse(text != nullptr ? text : "null"));
  }();
  return *kDescription;
}

std::vector<Gpu> visible_of(std::vector<Gpu> gpus) {
  std::ranges::reverse(gpus);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return gpus;
  std::vector<Gpu> chosen;
  std::istringstream numbers(list);
  for (std::size_t number = 0; numbers >> number && number < gpus.size(); numbers.ignore()) {
    chosen.push_back(gpus[number]);
  }
  return chosen;
}

/// What one process holds. The accounts lie in a file that all processes map.
struct Account {
  std::atomic<pid_t> pid;
  std::array<std::atomic<std::int64_t>, kMostGpus> bytes;

  [[nodiscard]] bool is_live() const { return pid != 0 && ::kill(pid, 0) == 0; }
};

using Ledger = std::array<Account, 128>;

Ledger& ledger() {
  static auto* const kLedger = [] {
    const int file = ::open((machine().folder / "ledger").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    // A detached run may outlive the folder, and then keeps its account to itself.
    const bool is_shared = file >= 0 && ::ftruncate(file, sizeof(Ledger)) == 0;
    void* memory =
        ::mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | (is_shared ? 0 : MAP_ANONYMOUS), file, 0);
    ::close(file);
    return static_cast<Ledger*>(memory);
  }();
  return *kLedger;
}

Account& own_account() {
  static Account* const kOwn = [] {
    for (Account& account : ledger()) {
      pid_t before = account.pid;
      if (account.is_live() || !account.pid.compare_exchange_strong(before, ::getpid())) continue;
      for (auto& bytes : account.bytes) bytes = 0;
      return &account;
    }
    fail("too many processes use the GPUs");
  }();
  return *kOwn;
}

std::array<bool, kMostGpus> contexts;
std::int64_t held = 0;
std::int64_t most_held = 0;

}  // namespace

std::string Gpu::uuid() const { return fmt::format("simulated-gpu-{:02}", slot); }

const Machine& machine() {
  static const auto* const kMachine = [] {
    const nlohmann::json& json = description();
    if (json.is_null()) return new Machine();
    const auto all = json.at("gpus").get<std::vector<Gpu>>();
    return new Machine{all, visible_of(all), json.at("driver"), json.at("values"),
                       json.at("folder").get<std::string>()};
  }();
  return *kMachine;
}

std::filesystem::path part_of_simulator(const std::string& name) {
  Dl_info own{};
  ::dladdr(reinterpret_cast<void*>(&visible_of), &own);
  return std::filesystem::path(own.dli_fname).replace_filename(name);
}

std::unique_lock<std::recursive_mutex> lock() {
  static auto* const kMutex = new std::recursive_mutex();
  return std::unique_lock(*kMutex);
}

void fail(const std::string& message) {
  std::array<void*, 48> frames{};
  ::backtrace_symbols_fd(frames.data(), ::backtrace(frames.data(), frames.size()), STDERR_FILENO);
  fmt::print(stderr, "error: simulated GPU: {}\n", message);
  std::ofstream(machine().folder / "violations", std::ios::app) << message + "\n";
  // The exit status for bad input, after which no rank is restarted.
  ::_exit(2);
}

bool has_fault(std::string_view kind) {
  static const nlohmann::json& fault = description().at("fault");
  static std::int64_t occasions = 0;
  static bool has_begun = false;
  if (fault.is_null() || fault.at("kind").get_ref<const std::string&>() != kind) return false;
  const auto guard = lock();
  if (++occasions == fault.at("nth")) {
    has_begun = ::mkdir((machine().folder / "fault-has-begun").c_str(), 0700) == 0;
  }
  return has_begun;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

void use_device(int device) {
  const auto guard = lock();
  const Gpu& gpu = machine().visible.at(device);
  if (!std::exchange(contexts.at(device), true) && !take_memory(gpu, gpu.context_bytes)) {
    fail(fmt::format("GPU {} has no room for a context", device));
  }
}

bool has_context(int device) { return contexts.at(device); }

bool take_memory(const Gpu& gpu, std::int64_t bytes) {
  const auto guard = lock();
  if (bytes > 0 && used_bytes(gpu) + bytes > gpu.bytes) return false;
  own_account().bytes.at(gpu.slot) += bytes;
  most_held = std::max(most_held, held += bytes);
  return true;
}

std::int64_t used_bytes(const Gpu& gpu) {
  std::int64_t bytes = gpu.busy_bytes;
  for (const Account& account : ledger()) {
    if (const std::int64_t own = account.bytes.at(gpu.slot); own != 0 && account.is_live()) bytes += own;
  }
  return bytes;
}

std::int64_t peak_bytes() { return most_held; }

}  // namespace sim
