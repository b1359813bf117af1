#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

// The simulated machine, as simulator.py describes it in $TRAINYARD_SIM.

namespace sim {

constexpr std::int64_t kMebibyte = 1 << 20;

struct Gpu {
  int slot = 0;  ///< NVML's number. CUDA counts the other way round, as it may on a real machine.
  std::string name;
  int capability = 0;  ///< 89 for 8.9.
  std::int64_t bytes = 0;
  std::int64_t context_bytes = 0;  ///< What a process takes by using the GPU at all.
  std::int64_t busy_bytes = 0;     ///< Held by other programs.
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int shared_bytes = 0;  ///< The max per thread block.
  int clock_mhz = 0;
  int memory_clock_mhz = 0;
  int memory_bus_bits = 0;
  int pcie_generation = 0;
  int nvlinks = 0;

  // Assumed speeds, in FLOP/s or bytes per second.
  double half_flops = 0;
  double fp32_flops = 0;
  double memory_speed = 0;
  double host_speed = 0;
  double link_speed = 0;

  /// Of 16 bytes.
  [[nodiscard]] std::string uuid() const;
};

struct Machine {
  std::vector<Gpu> all;      ///< By slot.
  std::vector<Gpu> visible;  ///< By CUDA's number.
  int driver = 0;            ///< 13000 for CUDA 13.0.
  bool has_values = true;
  std::filesystem::path folder;  ///< Shared by the processes of one simulation.
};

const Machine& machine();

/// Looks next to this library.
std::filesystem::path part_of_simulator(const std::string& name);

/// Guards all of the simulator's state.
std::unique_lock<std::recursive_mutex> lock();

/// Ends the process, and fails the simulation.
[[noreturn]] void fail(const std::string& message);

/// Counts one opportunity for an injected fault of this kind, and returns whether the requested fault has begun. It
/// begins in only one process of a simulation, so a restarted run continues undisturbed.
bool has_fault(std::string_view kind);

/// This thread's GPU.
int& current_device();

/// Creates this process's context on the GPU, unless it has one.
void use_device(int device);
bool has_context(int device);

/// Allocates GPU memory, or frees it if the count is negative. Returns false if the GPU is full.
bool take_memory(const Gpu& gpu, std::int64_t bytes);
/// By all processes.
std::int64_t used_bytes(const Gpu& gpu);
/// This process's peak, over all GPUs.
std::int64_t peak_bytes();

}  // namespace sim
