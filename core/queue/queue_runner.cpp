#include "queue/queue_runner.h"

#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>
#include <thread>

#include "base/disk.h"
#include "base/messages.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "base/system.h"
#include "base/user_folders.h"
#include "plan/device_choice.h"
#include "queue/queue.h"
#include "run/checkpoints/checkpoints.h"
#include "run/control.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/run_reader.h"
#include "system/network.h"

namespace trainyard {
namespace {

using Gpus = std::vector<std::int64_t>;

constexpr std::chrono::milliseconds kQueuePollInterval{500};

/// Exponential backoff, for retrying something that needs disk space.
class Backoff {
 public:
  [[nodiscard]] bool is_due() const { return Clock::now() >= next_; }
  void wait_longer() {
    next_ = Clock::now() + delay_;
    delay_ = std::min(2 * delay_, std::chrono::seconds(60));
  }

 private:
  Clock::time_point next_;
  std::chrono::seconds delay_{1};
};

/// Returns nothing if another runner holds the lock.
std::optional<File> take_runner_lock() {
  File lock = File::append(state_folder() / "queue-runner.lock");
  if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) return std::nullopt;
  return lock;
}

/// Executes `trainyard` instead of only forking, since the CUDA driver cannot be used on both sides of a fork.
pid_t start_trainyard(std::vector<std::string> arguments, const fs::path& log, EnvironmentMap variables) {
  arguments.insert(arguments.begin(), sibling_path("trainyard").string());
  return start_process(std::move(arguments),
                       {.environment = std::move(variables), .log = log, .isolation = Isolation::kSession});
}

Gpus first_gpus(std::int64_t count) {
  Gpus gpus(count);
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

Resources whole_machine() {
  const Hardware hardware = Hardware::detect();
  return {.gpus = default_gpus(hardware), .cores = usable_cores(), .host_bytes = hardware.host_bytes};
}

/// The resources held by all the user's live runs on this machine, queued or not.
std::vector<Resources> resources_in_use(const Queue& queue) {
  std::vector<fs::path> runs = known_runs();
  for (const QueueEntry& entry : queue) {
    if (std::ranges::count(runs, entry.run) == 0) runs.push_back(entry.run);
  }
  std::vector<Resources> in_use;
  for (const fs::path& run : runs) {
    if (!is_locked(run)) continue;
    try {
      const std::vector<std::string> hosts = read_status(run).hosts;
      if (!hosts.empty() && std::ranges::count(hosts, host_name()) == 0) continue;
      Resources& resources = in_use.emplace_back(resources_of(read_run_recipe(run), std::nullopt));
      if (resources.any_gpus > 0) resources.gpus = first_gpus(std::exchange(resources.any_gpus, 0));
      if (const auto entry = std::ranges::find(queue, run, &QueueEntry::run); entry != queue.end()) {
        resources.cores = entry->resources.cores;
        resources.host_bytes = entry->resources.host_bytes;
      }
    } catch (const InputError&) {
      continue;
    }
  }
  return in_use;
}

void mark_failed(const QueueEntry& entry, ErrorInfo error) {
  // Someone may have stopped or started it meanwhile.
  if (!is_run_folder(entry.run) || !is_waiting(entry, read_status(entry.run))) return;
  error.message.insert(0, "The queue could not start the run. ");
  end_inactive_run(entry.run, RunState::kFailed, error);
}

/// The error of a `trainyard` process that failed after writing the JSON lines in `output`.
ErrorInfo error_in(std::string_view output, const ProcessExit& exit) {
  if (exit.signal != 0) return {.message = fmt::format("`trainyard resume` was killed by signal {}.", exit.signal)};
  // The process always prints its error, unless the log's disk is full.
  if (!output.ends_with('\n')) return {ErrorKind::kDiskFull, "The run's disk is full."};
  output.remove_suffix(1);
  const Message last = parse_message(output.substr(output.rfind('\n') + 1));
  return last.error.value_or(ErrorInfo{.message = last.text});
}

/// Retrying a save that cannot succeed would only fill the disk again.
bool has_space_for_checkpoint(const fs::path& run) {
  const std::vector<Checkpoint> saved = list_checkpoints(run);
  return free_bytes(run / run_files::kCheckpoints) > (saved.empty() ? 0 : saved.back().bytes());
}

/// Starts the run with `trainyard resume`, which checks everything again, since the data may have changed while the run
/// waited.
void start(const QueueEntry& entry, const Gpus& gpus) {
  const std::int64_t ranks = read_run_recipe(entry.run).parallel.ranks.value_or(1);
  std::vector<std::string> arguments = {"resume", entry.run, "--detach"};
  if (entry.resources.any_gpus > 0 && std::ssize(gpus) == ranks) {
    arguments.push_back(fmt::format("parallel.devices={}", fmt::join(gpus, ",")));
    arguments.push_back(fmt::format("parallel.ranks={}", ranks));
  }
  EnvironmentMap variables = child_environment();
  variables[kJsonMessagesVariable] = "1";
  if (entry.resources.cores > 0) {
    variables["OMP_NUM_THREADS"] = std::to_string(std::max<std::int64_t>(entry.resources.cores / ranks, 1));
  }
  const fs::path log = entry.run / run_files::kLogs / "queue.log";
  const std::uintmax_t earlier_bytes = fs::exists(log) ? fs::file_size(log) : 0;
  const ProcessExit exit = wait_for_process(start_trainyard(arguments, log, variables));
  if (exit.failed()) throw TypedError(error_in(read_file(log).substr(earlier_bytes), exit));
}

class Runner {
 public:
  void run() {
    // The runner's lock is taken and released under the queue's lock, so that a run added meanwhile always has a
    // runner.
    edit_queue([&](Queue& /*queue*/) { lock_ = take_runner_lock(); });
    while (lock_) {
      try {
        if (!start_next() && lock_) std::this_thread::sleep_for(kQueuePollInterval);
      } catch (const std::exception& error) {
        // An error with one run must not block the others.
        if (last_error_ != error.what()) print_error(error_info(error));
        last_error_ = error.what();
        if (!fs::exists(state_folder())) return;
        std::this_thread::sleep_for(kQueuePollInterval);
      }
    }
  }

 private:
  struct Assignment {
    QueueEntry entry;
    Gpus gpus;
  };

  bool start_next() {
    std::optional<Assignment> next;
    const Queue now = edit_queue([&](Queue& queue) {
      std::erase_if(queue, [&](const QueueEntry& entry) { return was_stopped_by_user(entry.run); });
      if (queue.empty()) lock_.reset();
      next = pick_next(queue);
    });
    if (next) try_start(*next);
    for (const QueueEntry& entry : now) continue_if_self_paused(entry.run);
    return next.has_value();
  }

  void try_start(const Assignment& next) {
    const QueueEntry& entry = next.entry;
    // Back off first, so that a failure that cannot be recorded is not retried at once.
    backoff_[entry.run].wait_longer();
    try {
      start(entry, next.gpus);
      seen_live_.insert(entry.run);
      backoff_.erase(entry.run);
    } catch (const std::exception& exception) {
      const ErrorInfo error = error_info(exception);
      if (error.kind != ErrorKind::kDiskFull) {
        mark_failed(entry, error);
        return;
      }
      // The start may succeed once the disk has space, so this attempt does not count.
      edit_queue([&](Queue& queue) {
        const auto same = std::ranges::find(queue, entry.run, &QueueEntry::run);
        if (same != queue.end()) same->starts_left = entry.starts_left;
      });
    }
  }

  /// A run pauses itself when it cannot write. No user is watching a queued run, so the runner continues it.
  void continue_if_self_paused(const fs::path& run) {
    if (!is_locked(run)) return;
    const RunStatus status = read_status(run);
    if (status.state != RunState::kPaused || status.error.empty()) return;
    Backoff& backoff = backoff_[run];
    if (!backoff.is_due() || !has_space_for_checkpoint(run)) return;
    backoff.wait_longer();
    const SentCommand sent(run, Command::kContinue);
  }

  /// If a signal stopped the run while this process survived, it was not a system shutdown: the user meant to stop the
  /// run.
  bool was_stopped_by_user(const fs::path& run) {
    if (is_locked(run)) seen_live_.insert(run);
    return seen_live_.contains(run) && is_run_folder(run) && read_status(run).stopped_by_signal;
  }

  /// Returns the first waiting run that can start, and uses up one of its starts.
  std::optional<Assignment> pick_next(Queue& queue) const {
    std::vector<QueueEntry*> waiting;
    std::vector<Resources> wanted;
    for (QueueEntry& entry : queue) {
      if (!is_run_folder(entry.run)) continue;
      if (const auto tried = backoff_.find(entry.run); tried != backoff_.end() && !tried->second.is_due()) continue;
      // The run may have been stopped since the queue was cleaned up.
      const RunStatus status = read_status(entry.run);
      if (!is_waiting(entry, status) || (status.stopped_by_signal && seen_live_.contains(entry.run))) continue;
      waiting.push_back(&entry);
      wanted.push_back(entry.resources);
    }
    if (waiting.empty()) return std::nullopt;
    const auto schedule = schedule_runs(machine_, resources_in_use(queue), wanted);
    for (std::size_t i = 0; i < schedule.size(); ++i) {
      if (!schedule[i]) continue;
      Assignment next{*waiting[i], *schedule[i]};
      waiting[i]->starts_left = std::max<std::int64_t>(0, waiting[i]->starts_left - 1);
      return next;
    }
    return std::nullopt;
  }

  Resources machine_ = whole_machine();
  std::optional<File> lock_;
  std::set<fs::path> seen_live_;
  std::map<fs::path, Backoff> backoff_;
  std::string last_error_;
};

}  // namespace

void run_queue() {
  std::signal(SIGCHLD, SIG_DFL);
  // Leave the working directory, which may be deleted while the runner is still active.
  ::setenv("XDG_STATE_HOME", state_folder().parent_path().c_str(), 1);
  fs::current_path("/");
  Runner().run();
}

void ensure_queue_runner() {
  bool needs_runner = false;
  edit_queue([&](Queue& queue) { needs_runner = !queue.empty() && take_runner_lock(); });
  if (needs_runner) start_trainyard({"queue", "run"}, state_folder() / "queue.log", child_environment());
}

}  // namespace trainyard
