#include "queue/scheduling.h"

#include <algorithm>

namespace trainyard {
namespace {

using Gpus = std::vector<std::int64_t>;

void subtract(Resources& free, const Resources& taken) {
  for (const std::int64_t gpu : taken.gpus) std::erase(free.gpus, gpu);
  free.gpus.erase(free.gpus.begin(), free.gpus.begin() + std::min(taken.any_gpus, std::ssize(free.gpus)));
  free.cores -= taken.cores;
  free.host_bytes -= taken.host_bytes;
}

/// A run that needs more than the machine has starts once all of it is free, and then reports its own error.
bool fits(const Resources& wanted, const Resources& free, const Resources& machine, const Gpus& named) {
  const auto is_enough = [](std::int64_t need, std::int64_t left, std::int64_t all) {
    return need == 0 || std::min(need, all) <= left;
  };
  const auto is_taken = [&](std::int64_t gpu) {
    return std::ranges::count(named, gpu) > 0 ||
           std::ranges::count(machine.gpus, gpu) > std::ranges::count(free.gpus, gpu);
  };
  return std::ranges::none_of(wanted.gpus, is_taken) &&
         is_enough(wanted.any_gpus, std::ssize(free.gpus), std::ssize(machine.gpus)) &&
         is_enough(wanted.cores, free.cores, machine.cores) &&
         is_enough(wanted.host_bytes, free.host_bytes, machine.host_bytes);
}

}  // namespace

std::vector<std::optional<Gpus>> schedule_runs(const Resources& machine, const std::vector<Resources>& live,
                                               const std::vector<Resources>& waiting) {
  Resources free = machine;
  // Runs may ask for specific GPUs that the queue would not assign itself.
  Gpus named;
  const auto reserve = [&](const Resources& run) {
    subtract(free, run);
    named.insert(named.end(), run.gpus.begin(), run.gpus.end());
  };
  for (const Resources& run : live) reserve(run);
  std::vector<std::optional<Gpus>> schedule;
  for (const Resources& run : waiting) {
    std::optional<Gpus>& assigned = schedule.emplace_back();
    if (fits(run, free, machine, named)) {
      assigned = run.gpus;
      assigned->insert(assigned->end(), free.gpus.begin(),
                       free.gpus.begin() + std::min(run.any_gpus, std::ssize(free.gpus)));
    }
    reserve(run);
  }
  return schedule;
}

}  // namespace trainyard
