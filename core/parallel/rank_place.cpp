#include "parallel/rank_place.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "base/system.h"
#include "system/network.h"
#include "system/slurm.h"

namespace trainyard {
namespace {

constexpr const char* kLocalRanks = "LOCAL_WORLD_SIZE";
constexpr const char* kStepTasks = "SLURM_STEP_TASKS_PER_NODE";

template <typename Number = int>
std::optional<Number> number_in(const char* variable) {
  const auto text = environment(variable);
  if (!text) return std::nullopt;
  const std::string_view digits = *text;
  Number value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc() || value < 0) {
    throw InputError(fmt::format("The variable {} is '{}'. Expected a whole number.", variable, *text));
  }
  return value;
}

/// A batch script has SLURM_PROCID and SLURM_NTASKS too, but is no task of a step. A launcher that srun started sets
/// RANK, and knows better.
bool is_slurm_task() { return environment(kStepTasks) && !environment("RANK"); }

int slurm_number(const char* variable) {
  if (const std::optional<int> number = number_in(variable)) return *number;
  throw InputError(fmt::format("Slurm's {} is set, but {} is not.", kStepTasks, variable));
}

RankPlace slurm_place() {
  RankPlace place{.rank = slurm_number("SLURM_PROCID"),
                  .ranks = slurm_number("SLURM_NTASKS"),
                  .local_rank = slurm_number("SLURM_LOCALID")};
  const int node = slurm_number("SLURM_NODEID");
  const std::vector<int> tasks = slurm::expand_counts(*environment(kStepTasks));
  if (std::reduce(tasks.begin(), tasks.end(), std::int64_t{0}) != place.ranks || node >= std::ssize(tasks) ||
      place.local_rank >= tasks[node]) {
    throw InputError(fmt::format("{}={} does not fit SLURM_NTASKS={}, SLURM_NODEID={} and SLURM_LOCALID={}.",
                                 kStepTasks, *environment(kStepTasks), place.ranks, node, place.local_rank));
  }
  place.local_ranks = tasks[node];
  // Slurm may have confined this task to its share already.
  const std::optional<int> cores = number_in("SLURM_CPUS_PER_TASK");
  place.threads = cores ? std::min(*cores, usable_cores()) : usable_cores() / place.local_ranks;

  if (place.rank == 0 && node != 0 && !environment("MASTER_ADDR")) {
    throw InputError("Task 0 is not on the step's first node. Set MASTER_ADDR to its node.");
  }
  if (const auto hosts = environment("SLURM_STEP_NODELIST")) place.master_address = slurm::expand_hosts(*hosts).front();
  place.master_port = slurm::port_of_step(number_in<std::int64_t>("SLURM_JOB_ID").value_or(0),
                                          number_in<std::int64_t>("SLURM_STEP_ID").value_or(0));
  return place;
}

RankPlace launcher_place() {
  RankPlace place{.rank = number_in("RANK").value_or(0), .ranks = number_in("WORLD_SIZE").value_or(1)};
  place.local_rank = number_in("LOCAL_RANK").value_or(place.rank);
  place.local_ranks = std::max(1, number_in(kLocalRanks).value_or(place.ranks));
  place.threads = usable_cores() / place.local_ranks;
  place.store_socket = number_in(kStoreVariable);
  // torchrun also exports this as "False".
  place.launcher_serves_store = environment("TORCHELASTIC_USE_AGENT_STORE") == "True";
  return place;
}

void keep_to_loopback(RankPlace& place) {
  place.own_address = place.master_address.starts_with("127.") ? place.master_address : kLoopbackAddress;
  if (!place.launcher_serves_store) place.master_address = place.own_address;
}

/// Left to itself, LibTorch's store listens on every address.
void open_store_socket(RankPlace& place) {
  // Behind NAT or a cluster's service name, the master's address is not one of this machine's.
  const std::optional<std::string> address =
      is_loopback(place.master_address) ? place.master_address : own_address_towards(place.master_address);
  if (!address) {
    throw InputError(fmt::format("The master {} has no IPv4 address that this machine reaches. Set MASTER_ADDR to one.",
                                 place.master_address));
  }
  place.master_address = *address;
  place.store_socket = Socket::listen({*address, place.master_port}).release();
}

}  // namespace

RankPlace RankPlace::from_environment() {
  RankPlace place = is_slurm_task() ? slurm_place() : launcher_place();
  place.threads = std::max(1, number_in("OMP_NUM_THREADS").value_or(place.threads));
  place.master_address = environment("MASTER_ADDR").value_or(place.master_address);
  place.master_port = number_in("MASTER_PORT").value_or(place.master_port);

  if (place.rank >= place.ranks) {
    throw InputError(fmt::format("The launcher calls this rank {}, of {} in all.", place.rank, place.ranks));
  }
  if (place.ranks > 1 && (place.master_address.empty() || place.master_port == 0 || place.master_port > kHighestPort)) {
    throw InputError(
        "Several ranks need a MASTER_ADDR and a MASTER_PORT. Start them with trainyard train, torchrun or srun.");
  }
  return place;
}

RankPlace RankPlace::take() {
  RankPlace place = from_environment();
  if (is_slurm_task()) ::setenv(kLocalRanks, std::to_string(place.local_ranks).c_str(), 1);
  if (place.ranks == 1) return place;

  const bool all_are_here = number_in(kLocalRanks) == place.ranks;
  if (all_are_here || is_loopback(place.master_address)) {
    keep_to_loopback(place);
  } else {
    // Gloo would take what the host's name maps to, and on Debian that is 127.0.1.1.
    if (!environment("GLOO_SOCKET_IFNAME")) place.own_address = own_address_towards(place.master_address).value_or("");
    // So would the store's clients on rank 0's machine.
    if (!place.launcher_serves_store) {
      place.master_address = address_of(place.master_address).value_or(place.master_address);
    }
  }
  if (place.rank == 0 && !place.launcher_serves_store && !place.store_socket) open_store_socket(place);
  return place;
}

}  // namespace trainyard
