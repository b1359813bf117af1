#include "run/supervisor.h"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <thread>

#include "run/checkpoints.h"
#include "run/control.h"
#include "run/journal.h"
#include "run/ranks.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kTick = 25ms;
/// After one rank has failed, for the true cause to show: a killed rank's peers may be gone before it is.
constexpr auto kFailureGrace = 1s;
/// After one rank has ended well, for the others to leave too.
constexpr auto kExitGrace = 60s;

struct StopSignals {
  std::atomic<bool> any = false;
  std::atomic<int> interrupts = 0;
};

StopSignals& stop_signals() {
  static constinit StopSignals signals;
  return signals;
}

void on_stop_signal(int signal) {
  stop_signals().any = true;
  if (signal == SIGINT) ++stop_signals().interrupts;
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

void take_over_signals() {
  handle(SIGINT, on_stop_signal);
  handle(SIGTERM, on_stop_signal);
  // nohup asks for hang-ups to be ignored.
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) handle(SIGHUP, on_stop_signal);
  // A reader of the progress lines that goes away must not take the run with it.
  handle(SIGPIPE, SIG_IGN);
  // An inherited SIG_IGN would throw the ranks' exit statuses away.
  handle(SIGCHLD, SIG_DFL);
}

std::string last_line(const fs::path& log) {
  std::ifstream stream(log);
  std::string last;
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) last = line;
  }
  return last;
}

std::string describe(const fs::path& run, const RankExit& exit) {
  const fs::path log = rank_log(run, exit.rank);
  if (exit.signal == SIGKILL) {
    return fmt::format(
        "Rank {} was killed by signal 9 (SIGKILL). If nobody killed it, the machine probably ran out of "
        "memory.",
        exit.rank);
  }
  if (exit.signal != 0) {
    const char* name = ::sigabbrev_np(exit.signal);
    return fmt::format("Rank {} was killed by signal {} (SIG{}). See {}.", exit.rank, exit.signal,
                       name == nullptr ? "RT" : name, log.string());
  }
  return fmt::format("Rank {} exited with status {}. The last line of {}: {}", exit.rank, exit.code, log.string(),
                     last_line(log));
}

/// When one rank dies, its peers fail with connection errors. Those always come with a report or as a later abort, so a
/// rank that went without a word is the cause, and otherwise the earliest report is.
std::optional<std::string> first_cause(const fs::path& run, Ranks& ranks) {
  const std::vector<RankFailure> reports = read_rank_failures(run, ranks.pids());
  const std::vector<RankExit>& exits = ranks.exits();
  for (const RankExit& exit : exits) {
    if (exit.signal != 0 && exit.signal != SIGABRT) return describe(run, exit);
  }
  const auto first = std::ranges::find_if(exits, &RankExit::failed);
  if (first == exits.end()) return std::nullopt;
  if (std::ranges::find(reports, first->rank, &RankFailure::rank) == reports.end()) return describe(run, *first);
  const RankFailure& report = reports.front();
  return ranks.pids().size() == 1 ? report.message : fmt::format("Rank {}: {}", report.rank, report.message);
}

/// Returns when no rank is left, or when those that are have had their time.
void watch(const fs::path& run, Ranks& ranks, const std::function<void(bool)>& on_tick) {
  std::optional<SentCommand> stop;
  auto deadline = Clock::time_point::max();
  while (Clock::now() < deadline && stop_signals().interrupts < 2) {
    const std::vector<RankExit>& exits = ranks.exits();
    if (exits.size() == ranks.pids().size()) return;
    if (!exits.empty()) {
      const bool failed = std::ranges::any_of(exits, &RankExit::failed);
      deadline = std::min(deadline, Clock::now() + (failed ? kFailureGrace : kExitGrace));
    }
    // A command rather than a signal: it waits for ranks that are still loading and have no handler yet.
    if (stop_signals().any && !stop) stop.emplace(run, Command::kStop);
    if (on_tick) on_tick(stop.has_value());
    std::this_thread::sleep_for(kTick);
  }
}

/// Has the last word where rank 0 did not.
RunStatus conclude(const fs::path& run, const std::optional<std::string>& cause) {
  remove_checkpoint_drafts(run);
  RunStatus status = written_status(run);
  status.pids.clear();
  status.activity.clear();
  if (!is_live(status.state)) {
    if (cause && status.state != RunState::kFailed) {
      record_event(run, "notice", status.step, {{"message", "After the run's last save: " + *cause}});
    }
  } else if (stop_signals().interrupts >= 2) {
    status.state = RunState::kInterrupted;
  } else {
    status.state = RunState::kFailed;
    status.error = cause.value_or("The ranks exited without finishing the run.");
    record_event(run, "failed", status.step, {{"message", status.error}});
  }
  write_status(run, status);
  return status;
}

void leave_terminal(const fs::path& run, int kept_descriptor) {
  ::setsid();
  {
    const File nothing = File::open("/dev/null");
    const File log = File::append(run / run_files::kLogs / "supervisor.log");
    ::dup2(nothing.descriptor(), STDIN_FILENO);
    ::dup2(log.descriptor(), STDOUT_FILENO);
    ::dup2(log.descriptor(), STDERR_FILENO);
  }
  // Whoever reads a pipe that we inherited would wait for the whole run to end.
  ::close_range(STDERR_FILENO + 1, kept_descriptor - 1, 0);
  ::close_range(kept_descriptor + 1, ~0U, 0);
}

}  // namespace

RunStatus supervise(PreparedRun launch, const std::function<void(bool)>& on_tick) {
  const fs::path& run = launch.recipe.output;
  take_over_signals();
  // The data that was read for the checks is freed, and the ranks need the memory.
  ::malloc_trim(0);

  Ranks ranks;
  try {
    ranks.start(run, static_cast<int>(launch.recipe.parallel.ranks.value_or(1)), launch.lock.descriptor(), [&] {
      launch.status.pids = ranks.pids();
      write_status(run, launch.status);
    });
    watch(run, ranks, on_tick);
  } catch (const std::exception& error) {
    ranks.kill();
    return conclude(run, error.what());
  }
  ranks.kill();
  return conclude(run, first_cause(run, ranks));
}

void supervise_detached(PreparedRun launch) {
  const fs::path run = launch.recipe.output;
  const pid_t pid = ::fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "Cannot start the supervisor");
  if (pid == 0) {
    try {
      leave_terminal(run, launch.lock.descriptor());
      supervise(std::move(launch), {});
    } catch (const std::exception& error) {
      std::cerr << "error: " << error.what() << "\n";
    }
    ::_exit(0);
  }
  // From here the supervisor alone holds the lock.
  std::ignore = RunLock(std::move(launch.lock));
  for (RunStatus status = read_status(run); status.state == RunState::kStarting && status.pids.empty();
       status = read_status(run)) {
    std::this_thread::sleep_for(kTick);
  }
}

}  // namespace trainyard
