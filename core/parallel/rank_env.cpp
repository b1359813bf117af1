#include "parallel/rank_env.h"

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

constexpr const char* kLocalWorldSize = "LOCAL_WORLD_SIZE";
constexpr const char* kStepTasks = "SLURM_STEP_TASKS_PER_NODE";

template <typename Number = int>
std::optional<Number> integer_variable(const char* variable) {
  const auto text = environment(variable);
  if (!text) return std::nullopt;
  const std::string_view digits = *text;
  Number value = 0;
  if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc() || value < 0) {
    throw InputError(fmt::format("The variable {} is '{}'. Expected a whole number.", variable, *text));
  }
  return value;
}

/// A batch script also has SLURM_PROCID and SLURM_NTASKS, but is not a task of a step. RANK takes precedence, since it
/// means that srun started another launcher.
bool is_slurm_task() { return environment(kStepTasks) && !environment("RANK"); }

int slurm_number(const char* variable) {
  if (const std::optional<int> number = integer_variable(variable)) return *number;
  throw InputError(fmt::format("Slurm's {} is set, but {} is not.", kStepTasks, variable));
}

RankEnv slurm_env() {
  RankEnv env{.rank = slurm_number("SLURM_PROCID"),
              .world_size = slurm_number("SLURM_NTASKS"),
              .local_rank = slurm_number("SLURM_LOCALID")};
  const int node = slurm_number("SLURM_NODEID");
  const std::vector<int> tasks = slurm::expand_counts(*environment(kStepTasks));
  if (std::reduce(tasks.begin(), tasks.end(), std::int64_t{0}) != env.world_size || node >= std::ssize(tasks) ||
      env.local_rank >= tasks[node]) {
    throw InputError(fmt::format("{}={} is inconsistent with SLURM_NTASKS={}, SLURM_NODEID={} and SLURM_LOCALID={}.",
                                 kStepTasks, *environment(kStepTasks), env.world_size, node, env.local_rank));
  }
  env.local_world_size = tasks[node];
  // Slurm may have confined this task to its share already.
  const std::optional<int> cores = integer_variable("SLURM_CPUS_PER_TASK");
  env.threads = cores ? std::min(*cores, usable_cores()) : usable_cores() / env.local_world_size;

  if (env.rank == 0 && node != 0 && !environment("MASTER_ADDR")) {
    throw InputError("Task 0 is not on the step's first node. Set MASTER_ADDR to its node.");
  }
  if (const auto hosts = environment("SLURM_STEP_NODELIST")) env.master_address = slurm::expand_hosts(*hosts).front();
  env.master_port = slurm::port_of_step(integer_variable<std::int64_t>("SLURM_JOB_ID").value_or(0),
                                        integer_variable<std::int64_t>("SLURM_STEP_ID").value_or(0));
  return env;
}

RankEnv launcher_env() {
  RankEnv env{.rank = integer_variable("RANK").value_or(0), .world_size = integer_variable("WORLD_SIZE").value_or(1)};
  env.local_rank = integer_variable("LOCAL_RANK").value_or(env.rank);
  env.local_world_size = std::max(1, integer_variable(kLocalWorldSize).value_or(env.world_size));
  env.threads = usable_cores() / env.local_world_size;
  env.store_socket = integer_variable(kStoreVariable);
  // torchrun also exports this as "False".
  env.use_agent_store = environment("TORCHELASTIC_USE_AGENT_STORE") == "True";
  return env;
}

void restrict_to_loopback(RankEnv& env) {
  env.local_address = env.master_address.starts_with("127.") ? env.master_address : kLoopbackAddress;
  if (!env.use_agent_store) env.master_address = env.local_address;
}

/// By default LibTorch's TCPStore listens on every address.
void open_store_socket(RankEnv& env) {
  // Behind NAT or a cluster's service name, the master's address is not one of this machine's.
  const std::optional<std::string> address =
      is_loopback(env.master_address) ? env.master_address : local_address_for(env.master_address);
  if (!address) {
    throw InputError(fmt::format("The master {} has no IPv4 address that this machine reaches. Set MASTER_ADDR to one.",
                                 env.master_address));
  }
  env.master_address = *address;
  env.store_socket = Socket::listen({*address, env.master_port}).release();
}

}  // namespace

RankEnv RankEnv::from_environment() {
  RankEnv env = is_slurm_task() ? slurm_env() : launcher_env();
  env.threads = std::max(1, integer_variable("OMP_NUM_THREADS").value_or(env.threads));
  env.master_address = environment("MASTER_ADDR").value_or(env.master_address);
  env.master_port = integer_variable("MASTER_PORT").value_or(env.master_port);

  if (env.rank >= env.world_size) {
    throw InputError(
        fmt::format("The launcher set the rank to {}, but the world size is {}.", env.rank, env.world_size));
  }
  if (env.world_size > 1 && (env.master_address.empty() || env.master_port == 0 || env.master_port > kMaxPort)) {
    throw InputError(
        "Several ranks need a MASTER_ADDR and a MASTER_PORT. Start them with trainyard train, torchrun or srun.");
  }
  return env;
}

RankEnv RankEnv::init() {
  RankEnv env = from_environment();
  if (is_slurm_task()) ::setenv(kLocalWorldSize, std::to_string(env.local_world_size).c_str(), 1);
  if (env.world_size == 1) return env;

  const bool is_single_node = integer_variable(kLocalWorldSize) == env.world_size;
  if (is_single_node || is_loopback(env.master_address)) {
    restrict_to_loopback(env);
  } else {
    // Gloo would use the address that the host name resolves to, which on Debian is 127.0.1.1.
    if (!environment("GLOO_SOCKET_IFNAME")) env.local_address = local_address_for(env.master_address).value_or("");
    // The store's clients on rank 0's machine have the same problem.
    if (!env.use_agent_store) {
      env.master_address = address_of(env.master_address).value_or(env.master_address);
    }
  }
  if (env.rank == 0 && !env.use_agent_store && !env.store_socket) open_store_socket(env);
  return env;
}

}  // namespace trainyard
