#include "launch/ranks/ranks.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "base/files.h"
#include "base/system.h"
#include "libraries/libtorch.h"
#include "run/run_folder.h"
#include "system/network.h"

namespace trainyard {
namespace {

/// The environment that all ranks on this machine have in common.
EnvironmentMap shared_environment(const RankAssignment& assignment) {
  EnvironmentMap variables = child_environment();
  // torchrun's variables would send the ranks to its store instead of ours.
  std::erase_if(variables, [](const auto& variable) { return variable.first.starts_with("TORCHELASTIC_"); });
  variables.erase(kStoreVariable);
  variables.erase(RunLock::kVariable);
  variables["WORLD_SIZE"] = std::to_string(assignment.total);
  variables["LOCAL_WORLD_SIZE"] = std::to_string(assignment.count);
  variables["MASTER_ADDR"] = assignment.store.address;
  variables["MASTER_PORT"] = std::to_string(assignment.store.port);

  const std::string cores_per_rank = std::to_string(std::max(usable_cores() / assignment.count, 1));
  const std::string threads =
      environment("OMP_NUM_THREADS").value_or(environment("MKL_NUM_THREADS").value_or(cores_per_rank));
  variables["OMP_NUM_THREADS"] = threads;
  variables["MKL_NUM_THREADS"] = environment("MKL_NUM_THREADS").value_or(threads);
  // By default an idle OpenMP thread spins for milliseconds, which makes a run many times slower beside any other work.
  if (!environment("OMP_WAIT_POLICY")) variables.try_emplace("GOMP_SPINCOUNT", "40000");
  return variables;
}

/// Keeps `descriptor` open in the rank, which finds its number in the environment `variable`.
void pass_descriptor(ProcessOptions& options, const char* variable, int descriptor) {
  options.environment[variable] = std::to_string(descriptor);
  options.descriptors.insert(descriptor);
}

}  // namespace

fs::path engine_program() {
  fs::path program = sibling_path("trainyard-engine");
  if (::access(program.c_str(), X_OK) != 0) {
    throw std::runtime_error(fmt::format("{} is missing. Build or install Trainyard again.", program.string()));
  }
  find_libtorch();
  return program;
}

RankAssignment RankAssignment::open(int count, int total, const std::string& address) {
  Socket socket = Socket::listen({address, 0});
  Endpoint store = socket.local_endpoint();
  return {.count = count, .total = total, .store = std::move(store), .store_socket = std::move(socket)};
}

void Ranks::start(const std::vector<std::string>& arguments, const fs::path& run, RankAssignment& assignment,
                  const RunLock* lock, const std::function<void()>& on_forked) {
  std::vector<std::string> command = arguments;
  command.insert(command.begin(), engine_program().string());
  // In its own process group a rank gets no Ctrl-C. The supervisor does, and stops all ranks at the same step.
  ProcessOptions common{.environment = shared_environment(assignment),
                        .isolation = Isolation::kProcessGroup,
                        .parent_death_signal = SIGKILL};
  if (lock != nullptr) pass_descriptor(common, RunLock::kVariable, lock->descriptor());
  pass_descriptor(common, kHeartbeatVariable, heartbeats_.write_descriptor());

  const StartGate gate;
  first_ = assignment.first;
  for (int local_rank = 0; local_rank < assignment.count; ++local_rank) {
    ProcessOptions options = common;
    options.log = rank_log(run, first_ + local_rank);
    options.environment["RANK"] = std::to_string(first_ + local_rank);
    options.environment["LOCAL_RANK"] = std::to_string(local_rank);
    if (local_rank == 0 && assignment.store_socket) {
      pass_descriptor(options, kStoreVariable, assignment.store_socket->descriptor());
    }
    pids_.push_back(start_process(command, options, &gate));
    running_.push_back(local_rank);
  }
  assignment.store_socket.reset();
  if (on_forked) on_forked();
}

const std::vector<RankExit>& Ranks::exits() {
  std::erase_if(running_, [this](int index) {
    const std::optional<ProcessExit> exit = poll_process(static_cast<pid_t>(pids_.at(index)));
    if (exit) exits_.push_back({*exit, first_ + index});
    return exit.has_value();
  });
  return exits_;
}

std::optional<int> Ranks::find_frozen(std::chrono::duration<double> limit) {
  std::vector<std::int64_t> running(running_.size());
  std::ranges::transform(running_, running.begin(), [this](int index) { return pids_[index]; });
  const std::optional<std::int64_t> pid = heartbeats_.find_frozen(running, limit);
  if (!pid) return std::nullopt;
  return first_ + static_cast<int>(std::ranges::find(pids_, *pid) - pids_.begin());
}

void Ranks::kill() {
  for (const int index : running_) ::kill(static_cast<pid_t>(pids_[index]), SIGKILL);
  for (const int index : running_) wait_for_process(static_cast<pid_t>(pids_[index]));
  running_.clear();
}

}  // namespace trainyard
