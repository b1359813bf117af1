#include "queue/queue_runner.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>
#include <numeric>
#include <set>
#include <system_error>
#include <thread>

#include "base/disk.h"
#include "base/failure_words.h"
#include "base/stopwatch.h"
#include "base/system.h"
#include "base/user_folders.h"
#include "launch/ranks/detach.h"
#include "launch/ranks/failure_cause.h"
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

constexpr std::chrono::milliseconds kLookEvery{500};

/// A start that failed for a full disk, and may succeed once that has room.
class NoRoom : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Spaces out the tries of something that needs room on a disk.
class Patience {
 public:
  [[nodiscard]] bool is_due() const { return Clock::now() >= next_; }
  void wait_longer() {
    next_ = Clock::now() + pause_;
    pause_ = std::min(2 * pause_, std::chrono::seconds(60));
  }

 private:
  Clock::time_point next_;
  std::chrono::seconds pause_{1};
};

/// Never throws, though the log's own disk be full.
void log_error(const std::string& message) {
  std::cerr.clear();
  std::cerr << "error: " + message + "\n";
}

/// Empty if another process holds it.
std::optional<File> take_runners_lock() {
  File lock = File::append(state_folder() / "queue-runner.lock");
  if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) return std::nullopt;
  return lock;
}

/// Runs `trainyard` afresh, since the CUDA driver cannot be used on both sides of a fork.
pid_t start_trainyard(std::vector<std::string> words, const fs::path& log, std::int64_t threads = 0) {
  const pid_t pid = ::fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "Cannot start a process");
  if (pid > 0) return pid;
  try {
    leave_terminal(log);
    if (threads > 0) ::setenv("OMP_NUM_THREADS", std::to_string(threads).c_str(), 1);
    become_sibling("trainyard", std::move(words));
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  ::_exit(kExitFailed);
}

Gpus first_gpus(std::int64_t count) {
  Gpus gpus(count);
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

Share whole_machine() {
  const Hardware hardware = Hardware::detect();
  return {.gpus = default_gpus(hardware), .cores = usable_cores(), .host_bytes = hardware.host_bytes};
}

/// Of all the user's runs on this machine, wherever they were started.
std::vector<Share> live_shares(const Queue& queue) {
  std::vector<fs::path> runs = known_runs();
  for (const QueueEntry& entry : queue) {
    if (std::ranges::count(runs, entry.run) == 0) runs.push_back(entry.run);
  }
  std::vector<Share> shares;
  for (const fs::path& run : runs) {
    if (!is_locked(run)) continue;
    try {
      const std::vector<std::string> hosts = read_status(run).hosts;
      if (!hosts.empty() && std::ranges::count(hosts, host_name()) == 0) continue;
      Share& share = shares.emplace_back(share_of(read_run_recipe(run), std::nullopt));
      if (share.any_gpus > 0) share.gpus = first_gpus(std::exchange(share.any_gpus, 0));
      if (const auto entry = std::ranges::find(queue, run, &QueueEntry::run); entry != queue.end()) {
        share.cores = entry->share.cores;
        share.host_bytes = entry->share.host_bytes;
      }
    } catch (const InputError&) {
      continue;
    }
  }
  return shares;
}

void give_up_on(const QueueEntry& entry, const std::string& message) {
  // Someone may have stopped or started it meanwhile.
  if (!holds_run(entry.run) || !waits_for_turn(entry, read_status(entry.run))) return;
  end_at_rest(entry.run, RunState::kFailed, "The queue could not start the run. " + message);
}

bool tells_of_a_full_disk(const std::string& message) {
  const auto has = [&](const std::string& words) { return message.find(words) != std::string::npos; };
  return has(failure_words::kNoRoom) || has(std::generic_category().message(ENOSPC)) ||
         has(std::generic_category().message(EDQUOT));
}

std::uintmax_t size_of(const fs::path& log) { return fs::exists(log) ? fs::file_size(log) : 0; }

/// A try that cannot succeed would only fill the disk again.
bool has_room_for_a_save(const fs::path& run) {
  const std::vector<Checkpoint> saved = list_checkpoints(run);
  return free_bytes(run / run_files::kCheckpoints) > (saved.empty() ? 0 : saved.back().bytes());
}

/// By `trainyard resume`, which checks everything again: the data may have changed while the run waited.
void start(const QueueEntry& entry, const Gpus& gpus) {
  const std::int64_t ranks = read_run_recipe(entry.run).parallel.ranks.value_or(1);
  std::vector<std::string> words = {"resume", entry.run, "--detach"};
  if (entry.share.any_gpus > 0 && std::ssize(gpus) == ranks) {
    words.push_back(fmt::format("parallel.devices={}", fmt::join(gpus, ",")));
    words.push_back(fmt::format("parallel.ranks={}", ranks));
  }
  const fs::path log = entry.run / run_files::kLogs / "queue.log";
  const std::uintmax_t logged = size_of(log);
  const pid_t pid =
      start_trainyard(words, log, std::max<std::int64_t>(entry.share.cores / ranks, entry.share.cores > 0));
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return;
  // It says why it fails, unless it cannot even write that.
  const bool was_silent = WIFEXITED(status) && size_of(log) == logged;
  const std::string message = last_line_of(log);
  if (was_silent || tells_of_a_full_disk(message)) throw NoRoom(message);
  throw std::runtime_error(message);
}

class Runner {
 public:
  void run() {
    // It is taken and dropped under the queue's own lock, so that a run added meanwhile is never left without a runner.
    edit_queue([&](Queue& /*queue*/) { lock_ = take_runners_lock(); });
    while (lock_) {
      try {
        if (!start_next() && lock_) std::this_thread::sleep_for(kLookEvery);
      } catch (const std::exception& error) {
        // One run's trouble must not strand the others.
        if (last_error_ != error.what()) log_error(error.what());
        last_error_ = error.what();
        if (!fs::exists(state_folder())) return;
        std::this_thread::sleep_for(kLookEvery);
      }
    }
  }

 private:
  struct Turn {
    QueueEntry entry;
    Gpus gpus;
  };

  bool start_next() {
    std::optional<Turn> turn;
    const Queue now = edit_queue([&](Queue& queue) {
      std::erase_if(queue, [&](const QueueEntry& entry) { return was_told_to_stop(entry.run); });
      if (queue.empty()) lock_.reset();
      turn = next_turn(queue);
    });
    if (turn) take(*turn);
    for (const QueueEntry& entry : now) continue_if_held(entry.run);
    return turn.has_value();
  }

  void take(const Turn& turn) {
    const QueueEntry& entry = turn.entry;
    // First, so that a failure which cannot be recorded does not come again at once.
    patience_[entry.run].wait_longer();
    try {
      start(entry, turn.gpus);
      seen_live_.insert(entry.run);
      patience_.erase(entry.run);
    } catch (const NoRoom&) {
      edit_queue([&](Queue& queue) {
        const auto same = std::ranges::find(queue, entry.run, &QueueEntry::run);
        if (same != queue.end()) same->starts_left = entry.starts_left;
      });
    } catch (const std::exception& error) {
      give_up_on(entry, error.what());
    }
  }

  /// A run that has paused by itself could not write, and nobody is there to take it on.
  void continue_if_held(const fs::path& run) {
    if (!is_locked(run)) return;
    const RunStatus status = read_status(run);
    if (status.state != RunState::kPaused || status.error.empty()) return;
    Patience& patience = patience_[run];
    if (!patience.is_due() || !has_room_for_a_save(run)) return;
    patience.wait_longer();
    const SentCommand sent(run, Command::kContinue);
  }

  /// A signal that spared this process was no shutdown, but meant for the run.
  bool was_told_to_stop(const fs::path& run) {
    if (is_locked(run)) seen_live_.insert(run);
    return seen_live_.contains(run) && holds_run(run) && read_status(run).stopped_by_signal;
  }

  /// The first waiting run that may start, which uses up one of its starts.
  std::optional<Turn> next_turn(Queue& queue) const {
    std::vector<QueueEntry*> waiting;
    std::vector<Share> wanted;
    for (QueueEntry& entry : queue) {
      if (!holds_run(entry.run)) continue;
      if (const auto tried = patience_.find(entry.run); tried != patience_.end() && !tried->second.is_due()) continue;
      // A run may have been told to stop since the queue was swept.
      const RunStatus status = read_status(entry.run);
      if (!waits_for_turn(entry, status) || (status.stopped_by_signal && seen_live_.contains(entry.run))) continue;
      waiting.push_back(&entry);
      wanted.push_back(entry.share);
    }
    if (waiting.empty()) return std::nullopt;
    const auto turns = take_turns(machine_, live_shares(queue), wanted);
    for (std::size_t i = 0; i < turns.size(); ++i) {
      if (!turns[i]) continue;
      Turn turn{*waiting[i], *turns[i]};
      waiting[i]->starts_left = std::max<std::int64_t>(0, waiting[i]->starts_left - 1);
      return turn;
    }
    return std::nullopt;
  }

  Share machine_ = whole_machine();
  std::optional<File> lock_;
  std::set<fs::path> seen_live_;
  std::map<fs::path, Patience> patience_;
  std::string last_error_;
};

}  // namespace

void run_queue() {
  std::signal(SIGCHLD, SIG_DFL);
  // The folder that it was started in may not last as long.
  ::setenv("XDG_STATE_HOME", state_folder().parent_path().c_str(), 1);
  fs::current_path("/");
  Runner().run();
}

void wake_queue() {
  bool needs_runner = false;
  edit_queue([&](Queue& queue) { needs_runner = !queue.empty() && take_runners_lock(); });
  if (needs_runner) start_trainyard({"queue", "run"}, state_folder() / "queue.log");
}

}  // namespace trainyard
