#include "plan/device_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/error.h"
#include "base/system.h"
#include "plan/offload.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

using Numbers = std::vector<std::int64_t>;

constexpr const char* kUseTheCpu = "parallel.device=cpu trains on the CPU.";

std::int64_t most_ranks_on_a_gpu(const ParallelSettings& parallel) {
  std::int64_t most = 1;
  for (const std::int64_t gpu : parallel.devices) most = std::max(most, std::ranges::count(parallel.devices, gpu));
  return most;
}

/// A launcher may spread the ranks over several machines.
std::int64_t ranks_on_this_machine(const Recipe& recipe) {
  const auto local = environment("LOCAL_WORLD_SIZE");
  std::int64_t count = *recipe.parallel.ranks;
  if (local && std::from_chars(local->data(), std::to_address(local->end()), count).ec != std::errc()) {
    throw InputError(fmt::format("LOCAL_WORLD_SIZE is \"{}\", which is not a number of ranks.", *local));
  }
  return std::clamp<std::int64_t>(count, 1, *recipe.parallel.ranks);
}

/// By rank on this machine.
Numbers gpus_in_use(const Recipe& recipe) {
  Numbers numbers(ranks_on_this_machine(recipe));
  std::iota(numbers.begin(), numbers.end(), 0);
  if (!recipe.parallel.devices.empty()) std::copy_n(recipe.parallel.devices.begin(), numbers.size(), numbers.begin());
  return numbers;
}

void refuse_on(const std::optional<Obstacle>& obstacle, const char* key) {
  if (obstacle) throw SettingError(key, fmt::format("{} {} {}", obstacle->cause, obstacle->remedy, kUseTheCpu));
}

void check_listed_gpus(const ParallelSettings& parallel, const Hardware& hardware) {
  if (parallel.backend != Collectives::kGloo && most_ranks_on_a_gpu(parallel) > 1) {
    throw SettingError("parallel.devices", "A GPU is listed twice. Ranks can share one with parallel.backend=gloo.");
  }
  for (const std::int64_t number : parallel.devices) {
    if (number < 0 || number >= std::ssize(hardware.gpus)) {
      throw SettingError(
          "parallel.devices",
          fmt::format("There is no GPU {}. This machine has {}, numbered from 0. parallel.devices=all takes those.",
                      number, hardware.gpus.size()));
    }
    refuse_on(gpu_obstacle(hardware, number), "parallel.devices");
  }
}

/// Lists the GPUs in the recipe unless they are all in order, and returns why each of the others is left out.
std::vector<std::string> choose_gpus(Recipe& recipe, const Hardware& hardware) {
  Numbers chosen = default_gpus(hardware, recipe.parallel.ranks ? ranks_on_this_machine(recipe) : 0);
  if (chosen.empty()) refuse_on(gpu_obstacle(hardware, 0), "parallel.device");
  std::vector<std::string> notices;
  for (std::int64_t number = 0; number < std::ssize(hardware.gpus); ++number) {
    if (std::ranges::count(chosen, number) > 0) continue;
    const std::optional<Obstacle> obstacle = gpu_obstacle(hardware, number);
    notices.push_back(obstacle ? obstacle->cause + " It is left out."
                               : hardware.describe_gpu(number) +
                                     " would hold the others back, so it is left out. parallel.devices can name it.");
  }
  // With GPUs to spare, the ranks go past those that other programs are using.
  const auto is_busy = [&](std::int64_t number) {
    return hardware.gpus[number].busy_bytes > hardware.gpus[number].bytes / 10;
  };
  if (recipe.parallel.ranks && ranks_on_this_machine(recipe) < std::ssize(chosen)) {
    std::ranges::sort(chosen, {}, [&](std::int64_t number) { return std::pair(is_busy(number), number); });
  }
  if (!notices.empty() || !std::ranges::is_sorted(chosen)) recipe.parallel.devices = chosen;
  return notices;
}

std::vector<std::string> resolve_for_gpus(Recipe& recipe, const Hardware& hardware) {
  ParallelSettings& parallel = recipe.parallel;
  if (hardware.gpus.empty()) {
    throw SettingError(parallel.devices.empty() ? "parallel.device" : "parallel.devices",
                       hardware.why_no_gpus + " " + kUseTheCpu);
  }
  refuse_on(driver_obstacle(hardware), "parallel.device");
  check_listed_gpus(parallel, hardware);
  std::vector<std::string> notices;
  if (parallel.devices.empty()) notices = choose_gpus(recipe, hardware);
  const std::int64_t count = parallel.devices.empty() ? std::ssize(hardware.gpus) : std::ssize(parallel.devices);
  if (!parallel.ranks) parallel.ranks = count;
  if (ranks_on_this_machine(recipe) > count) {
    throw SettingError("parallel.ranks",
                       fmt::format("{0} ranks need a GPU each, but {1} can be used. Use parallel.ranks={1}.",
                                   ranks_on_this_machine(recipe), count));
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
    throw SettingError("parallel.pipeline",
                       fmt::format("Each of the {0} stages needs equally many ranks, but there are {1} in all. Make "
                                   "parallel.ranks a multiple of {0}.",
                                   parallel.stages(), *parallel.ranks));
  }
  if (parallel.stages() > 1 && parallel.zero > 1) {
    throw SettingError("parallel.zero",
                       "A pipeline needs ZeRO 0 or 1. The higher stages would reduce every gradient "
                       "after each of its many micro-batches. Use 1.");
  }
  const bool planner_may_cut = parallel.device == DeviceType::kCuda && !parallel.zero &&
                               parallel.placement == Placement::kDevice && parallel.stage_blocks.empty();
  if (!planner_may_cut) parallel.pipeline = parallel.stages();
  if (parallel.zero) return;
  if (parallel.stages() > 1) {
    parallel.zero = 1;
  } else if (has_budget(parallel.placement)) {
    parallel.zero = 3;
  } else if (parallel.device == DeviceType::kCpu) {
    parallel.zero = 2;
  }
}

/// The most NCCL communicators that one rank has.
std::int64_t communicators(const ParallelSettings& parallel) {
  if (parallel.backend == Collectives::kGloo) return 0;
  // A pipeline's ends have one more, for a tied weight.
  return (*parallel.ranks > parallel.stages() ? 1 : 0) + (parallel.stages() > 1 ? 2 : 0);
}

double link_speed(const Recipe& recipe, const Gpu& gpu, const Numbers& in_use) {
  constexpr double kNetwork = 10e9;
  const ParallelSettings& parallel = recipe.parallel;
  if (parallel.link_speed) return *parallel.link_speed * 1e9;
  const auto is_peer = [&](std::int64_t number) { return std::ranges::count(gpu.nvlink_peers, number) > 0; };
  const bool uses_nvlink = parallel.backend != Collectives::kGloo && in_use.size() > 1 &&
                           std::ranges::count_if(in_use, is_peer) + 1 == std::ssize(in_use);
  // Over PCIe a collective goes through the host, in and out again.
  const double local = uses_nvlink ? gpu.speeds.nvlink : gpu.speeds.pcie / 2;
  return ranks_on_this_machine(recipe) < *parallel.ranks ? std::min(local, kNetwork) : local;
}

}  // namespace

Numbers default_gpus(const Hardware& hardware, std::int64_t wanted) {
  Numbers usable;
  std::int64_t most_bytes = 0;
  for (std::int64_t number = 0; number < std::ssize(hardware.gpus); ++number) {
    if (driver_obstacle(hardware) || gpu_obstacle(hardware, number)) continue;
    usable.push_back(number);
    most_bytes = std::max(most_bytes, hardware.gpus[number].bytes);
  }
  // Every rank gets an equal share, so the smallest GPU limits the model and the slowest sets the pace.
  const auto pace = [&](std::int64_t number) {
    const Gpu& gpu = hardware.gpus[number];
    return gpu.bytes < most_bytes / 5 * 2 ? 0 : gpu.speeds.matmul_16_bit;
  };
  std::ranges::sort(usable, {}, [&](std::int64_t number) { return std::pair(-pace(number), number); });
  const auto throughput = [&](std::int64_t count) { return static_cast<double>(count) * pace(usable[count - 1]); };
  std::int64_t best = std::min(std::max<std::int64_t>(wanted, 1), std::ssize(usable));
  // The ranks take the listed GPUs in order, so with a given number of them only their equals may join.
  for (std::int64_t count = best + 1; count <= std::ssize(usable); ++count) {
    if (wanted > 0 ? pace(usable[count - 1]) >= 0.8 * pace(usable[wanted - 1])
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
  if (recipe.train.precision == Precision::kAuto) recipe.train.precision = Precision::kFp32;
  return notices;
}

RankDevice device_of_ranks(const Recipe& recipe, const Hardware& hardware) {
  std::int64_t host_bytes = hardware.host_bytes / ranks_on_this_machine(recipe);
  if (hardware.process_limit) host_bytes = std::min(host_bytes, hardware.process_limit->bytes);
  if (recipe.parallel.device == DeviceType::kCpu) return {.bytes = host_bytes, .host_bytes = host_bytes};
  const Numbers numbers = gpus_in_use(recipe);
  const auto least = [&](const auto& figure) {
    auto value = figure(hardware.gpus[numbers.front()]);
    for (const std::int64_t number : numbers) value = std::min(value, figure(hardware.gpus[number]));
    return value;
  };
  const auto matmul = recipe.train.precision == Precision::kFp32 ? &GpuSpeeds::matmul_fp32 : &GpuSpeeds::matmul_16_bit;
  RankDevice device{.backend = Backend::cuda(least([](const Gpu& gpu) { return gpu.capability; })),
                    .host_bytes = host_bytes,
                    .multiprocessors = least([](const Gpu& gpu) { return gpu.multiprocessors; }),
                    .speeds = {least([&](const Gpu& gpu) { return gpu.speeds.*matmul; }),
                               least([](const Gpu& gpu) { return gpu.speeds.memory; }),
                               least([](const Gpu& gpu) { return gpu.speeds.pcie; }),
                               least([&](const Gpu& gpu) { return link_speed(recipe, gpu, numbers); })}};
  const std::int64_t free =
      least([](const Gpu& gpu) { return gpu.bytes - gpu.busy_bytes; }) / most_ranks_on_a_gpu(recipe.parallel);
  const std::int64_t libraries =
      device.backend.context_bytes + communicators(recipe.parallel) * device.backend.communicator_bytes;
  // The allocator's partly used pages, and the small tensors that the plan does not count.
  const std::int64_t waste = free / 25;
  device.reserved_bytes = libraries + waste;
  device.bytes = std::max<std::int64_t>(0, free - device.reserved_bytes);
  return device;
}

std::int64_t fullest_gpu(const Recipe& recipe, const Hardware& hardware) {
  return std::ranges::min(gpus_in_use(recipe), {}, [&](std::int64_t number) {
    return hardware.gpus[number].bytes - hardware.gpus[number].busy_bytes;
  });
}

}  // namespace trainyard
