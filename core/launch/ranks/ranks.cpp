#include "launch/ranks/ranks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <map>
#include <system_error>

#include "base/files.h"
#include "base/system.h"
#include "libraries/libtorch.h"
#include "run/run_folder.h"
#include "system/network.h"

namespace trainyard {
namespace {

constexpr int kCannotExecute = 127;

int checked(int result, const char* task) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), task);
  return result;
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

 private:
  int number_;
};

using Environment = std::map<std::string, std::string>;

Environment shared_environment(const Seats& seats) {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; std::advance(entry, 1)) {
    const std::string text = *entry;
    const std::size_t equals = text.find('=');
    // torchrun's variables would send the ranks to its store instead of ours.
    if (equals != std::string::npos && !text.starts_with("TORCHELASTIC_")) {
      variables[text.substr(0, equals)] = text.substr(equals + 1);
    }
  }
  variables.erase(kStoreVariable);
  variables.erase(RunLock::kVariable);
  variables["WORLD_SIZE"] = std::to_string(seats.total);
  variables["LOCAL_WORLD_SIZE"] = std::to_string(seats.count);
  variables["MASTER_ADDR"] = seats.store.address;
  variables["MASTER_PORT"] = std::to_string(seats.store.port);

  const std::string share = std::to_string(std::max(usable_cores() / seats.count, 1));
  const std::string threads = environment("OMP_NUM_THREADS").value_or(environment("MKL_NUM_THREADS").value_or(share));
  variables["OMP_NUM_THREADS"] = threads;
  variables["MKL_NUM_THREADS"] = environment("MKL_NUM_THREADS").value_or(threads);
  // By default a thread that waits spins for milliseconds, so a run is many times slower beside any other work.
  if (!environment("OMP_WAIT_POLICY")) variables.try_emplace("GOMP_SPINCOUNT", "10000");
  return variables;
}

struct Child {
  std::vector<std::string> arguments;
  Environment variables;
  fs::path log;
  std::vector<int> inherited;
  std::array<int, 2> gate{};  ///< A pipe. The child waits until the parent has closed its end.
};

pid_t spawn(Child child) {
  std::vector<std::string> assignments;
  assignments.reserve(child.variables.size());
  for (const auto& [name, value] : child.variables) assignments.push_back(fmt::format("{}={}", name, value));
  const std::vector<char*> arguments = pointers_to(child.arguments);
  const std::vector<char*> variables = pointers_to(assignments);
  const File nothing = File::open("/dev/null");
  const File log = File::append(child.log);
  const pid_t parent = ::getpid();

  if (const pid_t pid = checked(::fork(), "Cannot start a rank"); pid != 0) return pid;
  // The parent may have died before the request took hold.
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(kCannotExecute);
  // Out of the terminal's group: Ctrl-C reaches the supervisor alone, which stops all ranks at one step.
  ::setpgid(0, 0);
  ::dup2(nothing.descriptor(), STDIN_FILENO);
  ::dup2(log.descriptor(), STDOUT_FILENO);
  ::dup2(log.descriptor(), STDERR_FILENO);
  for (const int descriptor : child.inherited) ::fcntl(descriptor, F_SETFD, 0);
  ::close(child.gate[1]);
  for (char byte = 0; ::read(child.gate[0], &byte, 1) < 0 && errno == EINTR;) {
  }
  ::execve(arguments.front(), arguments.data(), variables.data());
  ::perror(arguments.front());
  ::_exit(kCannotExecute);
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

Seats Seats::open(int count, int total, const std::string& address) {
  Socket socket = Socket::listen({address, 0});
  Endpoint store = socket.own_end();
  return {.count = count, .total = total, .store = std::move(store), .store_socket = std::move(socket)};
}

void Ranks::start(const std::vector<std::string>& arguments, const fs::path& run, Seats& seats, const RunLock* lock,
                  const std::function<void()>& on_made) {
  Child common{.arguments = arguments, .variables = shared_environment(seats)};
  common.arguments.insert(common.arguments.begin(), engine_program().string());
  if (lock != nullptr) {
    common.variables[RunLock::kVariable] = std::to_string(lock->descriptor());
    common.inherited.push_back(lock->descriptor());
  }
  common.variables[kHeartbeatVariable] = std::to_string(heartbeats_.ranks_descriptor());
  common.inherited.push_back(heartbeats_.ranks_descriptor());
  checked(::pipe2(common.gate.data(), O_CLOEXEC), "Cannot open a pipe");
  const Descriptor gate_out(common.gate[0]);
  const Descriptor gate_in(common.gate[1]);

  first_ = seats.first;
  for (int local_rank = 0; local_rank < seats.count; ++local_rank) {
    Child child = common;
    child.log = rank_log(run, first_ + local_rank);
    child.variables["RANK"] = std::to_string(first_ + local_rank);
    child.variables["LOCAL_RANK"] = std::to_string(local_rank);
    if (local_rank == 0 && seats.store_socket) {
      child.variables[kStoreVariable] = std::to_string(seats.store_socket->descriptor());
      child.inherited.push_back(seats.store_socket->descriptor());
    }
    pids_.push_back(spawn(std::move(child)));
    running_.push_back(local_rank);
  }
  seats.store_socket.reset();
  if (on_made) on_made();
}

const std::vector<RankExit>& Ranks::exits() {
  std::erase_if(running_, [this](int index) {
    int status = 0;
    if (::waitpid(static_cast<pid_t>(pids_.at(index)), &status, WNOHANG) == 0) return false;
    exits_.push_back(
        {first_ + index, WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0});
    return true;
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
  for (const int index : running_) {
    while (::waitpid(static_cast<pid_t>(pids_[index]), nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  running_.clear();
}

}  // namespace trainyard
