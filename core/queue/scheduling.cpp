#include "queue/scheduling.h"

#include <algorithm>

namespace trainyard {
namespace {

using Gpus = std::vector<std::int64_t>;

void take(Share& free, const Share& taken) {
  for (const std::int64_t gpu : taken.gpus) std::erase(free.gpus, gpu);
  free.gpus.erase(free.gpus.begin(), free.gpus.begin() + std::min(taken.any_gpus, std::ssize(free.gpus)));
  free.cores -= taken.cores;
  free.host_bytes -= taken.host_bytes;
}

/// A run that wants more than there is gets its turn when all of that is free, and then says for itself what it lacks.
bool fits(const Share& wanted, const Share& free, const Share& machine, const Gpus& named) {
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

std::vector<std::optional<Gpus>> take_turns(const Share& machine, const std::vector<Share>& live,
                                            const std::vector<Share>& waiting) {
  Share free = machine;
  // Runs may name GPUs that the machine does not hand out.
  Gpus named;
  const auto hold = [&](const Share& run) {
    take(free, run);
    named.insert(named.end(), run.gpus.begin(), run.gpus.end());
  };
  for (const Share& run : live) hold(run);
  std::vector<std::optional<Gpus>> turns;
  for (const Share& run : waiting) {
    std::optional<Gpus>& turn = turns.emplace_back();
    if (fits(run, free, machine, named)) {
      turn = run.gpus;
      turn->insert(turn->end(), free.gpus.begin(), free.gpus.begin() + std::min(run.any_gpus, std::ssize(free.gpus)));
    }
    hold(run);
  }
  return turns;
}

}  // namespace trainyard
