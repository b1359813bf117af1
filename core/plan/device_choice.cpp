#include "plan/device_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/error.h"
#include "base/system.h"
#include "plan/offload.h"
#include "recipe/recipe.h"
#include "system/gpu_support.h"

namespace trainyard {
namespace {

using GpuNumbers = std::vector<std::int64_t>;

constexpr const char* kUseTheCpu = "parallel.device=cpu trains on the CPU.";

std::int64_t max_ranks_per_gpu(const ParallelSettings& parallel) {
  std::int64_t count = 1;
  for (const std::int64_t gpu : parallel.devices) count = std::max(count, std::ranges::count(parallel.devices, gpu));
  return count;
}

/// A launcher may spread the ranks over several machines.
std::int64_t local_world_size(const Recipe& recipe) {
  const auto local = environment("LOCAL_WORLD_SIZE");
  std::int64_t count = *recipe.parallel.ranks;
  if (local && std::from_chars(local->data(), std::to_address(local->end()), count).ec != std::errc()) {
    throw InputError(fmt::format("LOCAL_WORLD_SIZE is \"{}\", which is not a number of ranks.", *local));
  }
  return std::clamp<std::int64_t>(count, 1, *recipe.parallel.ranks);
}

/// Returns the GPU of each local rank.
GpuNumbers gpus_in_use(const Recipe& recipe) {
  GpuNumbers numbers(local_world_size(recipe));
  std::iota(numbers.begin(), numbers.end(), 0);
  if (!recipe.parallel.devices.empty()) std::copy_n(recipe.parallel.devices.begin(), numbers.size(), numbers.begin());
  return numbers;
}

void throw_if_unsupported(const std::optional<Incompatibility>& problem, const char* key) {
  if (problem) throw SettingError(key, fmt::format("{} {} {}", problem->cause, problem->remedy, kUseTheCpu));
}

void check_listed_gpus(const ParallelSettings& parallel, const Hardware& hardware) {
  if (parallel.backend != Collectives::kGloo && max_ranks_per_gpu(parallel) > 1) {
    throw SettingError("parallel.devices", "A GPU is listed twice. Ranks can share one with parallel.backend=gloo.");
  }
  for (const std::int64_t number : parallel.devices) {
    if (number < 0 || number >= std::ssize(hardware.gpus)) {
      throw SettingError(
          "parallel.devices",
          fmt::format("There is no GPU {}. This machine has {}, numbered from 0. parallel.devices=all selects them.",
                      number, hardware.gpus.size()));
    }
    throw_if_unsupported(gpu_incompatibility(hardware, number), "parallel.devices");
  }
}

/// Sets parallel.devices unless every GPU is used in order. Returns a notice for each GPU that is left out.
std::vector<std::string> choose_gpus(Recipe& recipe, const Hardware& hardware) {
  GpuNumbers chosen = default_gpus(hardware, recipe.parallel.ranks ? local_world_size(recipe) : 0);
  if (chosen.empty()) throw_if_unsupported(gpu_incompatibility(hardware, 0), "parallel.device");
  std::vector<std::string> notices;
  for (std::int64_t number = 0; number < std::ssize(hardware.gpus); ++number) {
    if (std::ranges::count(chosen, number) > 0) continue;
    const std::optional<Incompatibility> problem = gpu_incompatibility(hardware, number);
    notices.push_back(
        problem ? problem->cause + " It is left out."
                : hardware.describe_gpu(number) +
                      " would slow the others down, so it is left out. List it in parallel.devices to use it.");
  }
  // With more GPUs than ranks, prefer those that no other program is using.
  const auto is_busy = [&](std::int64_t number) {
    return hardware.gpus[number].busy_bytes > hardware.gpus[number].bytes / 10;
  };
  if (recipe.parallel.ranks && local_world_size(recipe) < std::ssize(chosen)) {
    std::ranges::sort(chosen, {}, [&](std::int64_t number) { return std::pair(is_busy(number), number); });
  }
  if (!notices.empty() || !std::ranges::is_sorted(chosen)) recipe.parallel.devices = chosen;
  return notices;
}

std::vector<std::string> resolve_for_gpus(Recipe& recipe, const Hardware& hardware) {
  ParallelSettings& parallel = recipe.parallel;
  if (hardware.gpus.empty()) {
    throw SettingError(parallel.devices.empty() ? "parallel.device" : "parallel.devices",
                       hardware.no_gpu_reason + " " + kUseTheCpu);
  }
  throw_if_unsupported(driver_incompatibility(hardware), "parallel.device");
  check_listed_gpus(parallel, hardware);
  std::vector<std::string> notices;
  if (parallel.devices.empty()) notices = choose_gpus(recipe, hardware);
  const std::int64_t count = parallel.devices.empty() ? std::ssize(hardware.gpus) : std::ssize(parallel.devices);
  if (!parallel.ranks) parallel.ranks = count;
  if (local_world_size(recipe) > count) {
    throw SettingError("parallel.ranks",
                       fmt::format("{0} ranks need a GPU each, but {1} can be used. Use parallel.ranks={1}.",
                                   local_world_size(recipe), count));
  }
  for (const std::int64_t number : gpus_in_use(recipe)) {
    if (Backend::cuda(hardware.gpus[number].capability).has_bf16_matmul) continue;
    if (recipe.train.precision == Precision::kBf16) {
      throw SettingError(
          "train.precision",
          fmt::format("{} has no bf16, which needs Ampere or later. Use fp16 or fp32.", hardware.describe_gpu(number)));
    }
    if (recipe.train.precision == Precision::kAuto) recipe.train.precision = Precision::kFp16;
  }
  if (recipe.train.precision == Precision::kAuto) recipe.train.precision = Precision::kBf16;
  return notices;
}

void resolve_layout(ParallelSettings& parallel) {
  if (!parallel.ranks) parallel.ranks = parallel.stages();
  if (*parallel.ranks % parallel.stages() != 0) {
    throw SettingError(
        "parallel.pipeline",
        fmt::format("Each of the {0} stages needs the same number of ranks, but there are {1} in all. Make "
                    "parallel.ranks a multiple of {0}.",
                    parallel.stages(), *parallel.ranks));
  }
  if (parallel.stages() > 1 && parallel.zero > 1) {
    throw SettingError("parallel.zero",
                       "A pipeline needs ZeRO 0 or 1. The higher stages would reduce every gradient "
                       "after each of its many micro-batches. Use 1.");
  }
  const bool planner_picks_pipeline = parallel.device == DeviceType::kCuda && !parallel.zero &&
                                      parallel.placement == Placement::kDevice && parallel.stage_blocks.empty();
  if (!planner_picks_pipeline) parallel.pipeline = parallel.stages();
  if (parallel.zero) return;
  if (parallel.stages() > 1) {
    parallel.zero = 1;
  } else if (has_budget(parallel.placement)) {
    parallel.zero = 3;
  } else if (parallel.device == DeviceType::kCpu) {
    parallel.zero = 2;
  }
}

/// Returns the max number of NCCL communicators on one rank.
std::int64_t communicators(const ParallelSettings& parallel) {
  if (parallel.backend == Collectives::kGloo) return 0;
  // The first and last stages have an extra communicator for tied weights.
  return (*parallel.ranks > parallel.stages() ? 1 : 0) + (parallel.stages() > 1 ? 2 : 0);
}

double link_speed(const Recipe& recipe, const Gpu& gpu, const GpuNumbers& in_use) {
  constexpr double kNetwork = 10e9;
  const ParallelSettings& parallel = recipe.parallel;
  if (parallel.link_speed) return *parallel.link_speed * 1e9;
  const auto is_peer = [&](std::int64_t number) { return std::ranges::count(gpu.nvlink_peers, number) > 0; };
  const bool uses_nvlink = parallel.backend != Collectives::kGloo && in_use.size() > 1 &&
                           std::ranges::count_if(in_use, is_peer) + 1 == std::ssize(in_use);
  // Over PCIe a collective goes through the host, in and out again.
  const double local = uses_nvlink ? gpu.speeds.nvlink : gpu.speeds.pcie / 2;
  return local_world_size(recipe) < *parallel.ranks ? std::min(local, kNetwork) : local;
}

}  // namespace

GpuNumbers default_gpus(const Hardware& hardware, std::int64_t wanted) {
  GpuNumbers usable;
  std::int64_t max_bytes = 0;
  for (std::int64_t number = 0; number < std::ssize(hardware.gpus); ++number) {
    if (driver_incompatibility(hardware) || gpu_incompatibility(hardware, number)) continue;
    usable.push_back(number);
    max_bytes = std::max(max_bytes, hardware.gpus[number].bytes);
  }
  // Every rank gets an equal shard, so the smallest GPU limits the model and the slowest limits the throughput.
  const auto speed = [&](std::int64_t number) {
    const Gpu& gpu = hardware.gpus[number];
    return gpu.bytes < max_bytes / 5 * 2 ? 0 : gpu.speeds.matmul_16_bit;
  };
  std::ranges::sort(usable, {}, [&](std::int64_t number) { return std::pair(-speed(number), number); });
  const auto throughput = [&](std::int64_t count) { return static_cast<double>(count) * speed(usable[count - 1]); };
  std::int64_t best = std::min(std::max<std::int64_t>(wanted, 1), std::ssize(usable));
  // Ranks take the listed GPUs in order, so for a fixed number of ranks only similarly fast GPUs may be added.
  for (std::int64_t count = best + 1; count <= std::ssize(usable); ++count) {
    if (wanted > 0 ? speed(usable[count - 1]) >= 0.8 * speed(usable[wanted - 1])
                   : throughput(count) >= throughput(best)) {
      best = count;
    }
  }
  usable.resize(best);
  std::ranges::sort(usable);
  return usable;
}

std::vector<std::string> resolve_for_hardware(Recipe& recipe, const Hardware& hardware) {
  ParallelSettings& parallel = recipe.parallel;
  if (parallel.device == DeviceType::kAuto) {
    parallel.device = hardware.gpus.empty() && parallel.devices.empty() ? DeviceType::kCpu : DeviceType::kCuda;
  }
  std::vector<std::string> notices;
  if (parallel.device == DeviceType::kCuda) notices = resolve_for_gpus(recipe, hardware);
  if (parallel.device == DeviceType::kCpu && parallel.backend == Collectives::kNccl) {
    throw SettingError("parallel.backend", "NCCL works between GPUs only. On the CPU, use auto.");
  }
  resolve_layout(parallel);
  if (recipe.train.precision == Precision::kAuto) {
    recipe.train.precision = hardware.cpu_has_bf16 ? Precision::kBf16 : Precision::kFp32;
  }
  return notices;
}

RankDevice rank_device_for(const Recipe& recipe, const Hardware& hardware) {
  std::int64_t host_bytes = hardware.host_bytes / local_world_size(recipe);
  if (hardware.process_limit) host_bytes = std::min(host_bytes, hardware.process_limit->bytes);
  if (recipe.parallel.device == DeviceType::kCpu) return {.bytes = host_bytes, .host_bytes = host_bytes};
  const GpuNumbers numbers = gpus_in_use(recipe);
  const auto min_over_gpus = [&](const auto& property) {
    auto value = property(hardware.gpus[numbers.front()]);
    for (const std::int64_t number : numbers) value = std::min(value, property(hardware.gpus[number]));
    return value;
  };
  const auto matmul = recipe.train.precision == Precision::kFp32 ? &GpuSpeeds::matmul_fp32 : &GpuSpeeds::matmul_16_bit;
  RankDevice device{.backend = Backend::cuda(min_over_gpus([](const Gpu& gpu) { return gpu.capability; })),
                    .host_bytes = host_bytes,
                    .multiprocessors = min_over_gpus([](const Gpu& gpu) { return gpu.multiprocessors; }),
                    .speeds = {min_over_gpus([&](const Gpu& gpu) { return gpu.speeds.*matmul; }),
                               min_over_gpus([](const Gpu& gpu) { return gpu.speeds.memory; }),
                               min_over_gpus([](const Gpu& gpu) { return gpu.speeds.pcie; }),
                               min_over_gpus([&](const Gpu& gpu) { return link_speed(recipe, gpu, numbers); })}};
  const std::int64_t free =
      min_over_gpus([](const Gpu& gpu) { return gpu.bytes - gpu.busy_bytes; }) / max_ranks_per_gpu(recipe.parallel);
  const std::int64_t libraries =
      device.backend.context_bytes + communicators(recipe.parallel) * device.backend.communicator_bytes;
  // Allocator fragmentation, and small tensors that the plan does not count.
  const std::int64_t waste = free / 25;
  device.reserved_bytes = libraries + waste;
  device.bytes = std::max<std::int64_t>(0, free - device.reserved_bytes);
  return device;
}

std::int64_t gpu_with_least_free_memory(const Recipe& recipe, const Hardware& hardware) {
  return std::ranges::min(gpus_in_use(recipe), {}, [&](std::int64_t number) {
    return hardware.gpus[number].bytes - hardware.gpus[number].busy_bytes;
  });
}

}  // namespace trainyard
