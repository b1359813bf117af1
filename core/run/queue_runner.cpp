#include "run/queue_runner.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <set>
#include <system_error>
#include <thread>

#include "base/network.h"
#include "base/system.h"
#include "base/user_folders.h"
#include "plan/device_choice.h"
#include "run/causes.h"
#include "run/control.h"
#include "run/detach.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/queue.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

using Cards = std::vector<std::int64_t>;

constexpr std::chrono::milliseconds kLookEvery{500};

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
    fmt::print(stderr, "error: {}\n", error.what());
  }
  ::_exit(kExitFailed);
}

Cards first_cards(std::int64_t count) {
  Cards cards(count);
  std::iota(cards.begin(), cards.end(), 0);
  return cards;
}

Share whole_machine() {
  const Hardware hardware = Hardware::detect();
  return {.cards = default_gpus(hardware), .cores = usable_cores(), .host_bytes = hardware.host_bytes};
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
      if (share.any_cards > 0) share.cards = first_cards(std::exchange(share.any_cards, 0));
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
  edit_queue([&](Queue& queue) { std::erase_if(queue, [&](const QueueEntry& one) { return one.run == entry.run; }); });
  end_at_rest(entry.run, RunState::kFailed, "The queue could not start the run. " + message);
}

/// By `trainyard resume`, which checks everything again: the data may have changed while the run waited.
void start(const QueueEntry& entry, const Cards& cards) {
  const std::int64_t ranks = read_run_recipe(entry.run).parallel.ranks.value_or(1);
  std::vector<std::string> words = {"resume", entry.run, "--detach"};
  if (entry.share.any_cards > 0 && std::ssize(cards) == ranks) {
    words.push_back(fmt::format("parallel.devices={}", fmt::join(cards, ",")));
    words.push_back(fmt::format("parallel.ranks={}", ranks));
  }
  const fs::path log = entry.run / run_files::kLogs / "queue.log";
  const pid_t pid =
      start_trainyard(words, log, std::max<std::int64_t>(entry.share.cores / ranks, entry.share.cores > 0));
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) throw std::runtime_error(last_line_of(log));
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
        if (last_error_ != error.what()) fmt::print(stderr, "error: {}\n", error.what());
        last_error_ = error.what();
        if (!fs::exists(state_folder())) return;
        std::this_thread::sleep_for(kLookEvery);
      }
    }
  }

 private:
  struct Turn {
    QueueEntry entry;
    Cards cards;
  };

  bool start_next() {
    std::optional<Turn> turn;
    edit_queue([&](Queue& queue) {
      std::erase_if(queue, [&](const QueueEntry& entry) { return was_told_to_stop(entry.run); });
      if (queue.empty()) lock_.reset();
      turn = next_turn(queue);
    });
    if (!turn) return false;
    try {
      start(turn->entry, turn->cards);
      seen_live_.insert(turn->entry.run);
    } catch (const std::exception& error) {
      give_up_on(turn->entry, error.what());
    }
    return true;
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
