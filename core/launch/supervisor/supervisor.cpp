#include "launch/supervisor/supervisor.h"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <set>
#include <system_error>
#include <thread>

#include "base/stopwatch.h"
#include "launch/ranks/detach.h"
#include "launch/ranks/failure_cause.h"
#include "launch/ranks/stop_signals.h"
#include "launch/supervisor/restarts.h"
#include "run/checkpoints/checkpoints.h"
#include "run/control.h"
#include "run/journal.h"
#include "run/run_reader.h"
#include "system/hardware.h"

namespace trainyard {
namespace {

using namespace std::chrono_literals;

/// After one rank has ended well, for the others to leave too.
constexpr auto kExitGrace = 60s;
/// For a node to end its ranks and say so.
constexpr auto kAnswerGrace = 10s;
/// A GPU may have a thousand kernels queued, so it gets this many times the heartbeat's time-out.
constexpr int kTimeoutsUntilHung = 10;

// Ranks on several nodes end in three messages. Node 0 tells the others to end, each of them sends its Cause (at once,
// if its ranks end first), and node 0 answers with the run's last status, or with the port at which to start again.
class Supervisor {
 public:
  explicit Supervisor(Node node)
      : node_(std::move(node)),
        run_(node_.recipe.output),
        signals_(take_over_signals()),
        restarts_(node_.recipe, node_.needs) {}

  RunStatus run(const std::function<void(bool)>& on_tick) {
    while (true) {
      const Cause cause = run_ranks(on_tick);
      if (std::optional<RunStatus> last = node_.rank == 0 ? end_for_all(cause) : hear_the_end(cause)) return *last;
    }
  }

 private:
  [[nodiscard]] bool must_end_at_once() const { return signals_.interrupts >= 2; }

  Cause run_ranks(const std::function<void(bool)>& on_tick) {
    memory_kills_ = {};
    Ranks ranks;
    try {
      ranks.start({"resume", run_.string()}, run_, node_.seats, node_.lock ? &*node_.lock : nullptr, [&] {
        if (node_.rank != 0) return;
        RunStatus status = written_status(run_);
        status.pids = ranks.pids();
        status.hosts.assign(ranks.pids().size(), host_name());
        write_status(run_, status);
      });
      if (Cause frozen = watch(ranks, on_tick)) return frozen;
    } catch (const std::exception& error) {
      return {Cause::Kind::kUnreported, error.what()};
    }
    ranks.kill();
    Cause cause = first_cause(run_, ranks);
    // The CPU has no other way of running out of memory. Beside GPUs, micro-batches take little of the host's.
    if (node_.recipe.parallel.device == DeviceType::kCpu && memory_kills_.are_recent() &&
        std::ranges::count(ranks.exits(), SIGKILL, &RankExit::signal) > 0) {
      cause.remedy = Remedy::kLessMemory;
    }
    return cause;
  }

  /// Returns when no rank is left, or when those that are have had their time. Names a rank that is frozen.
  Cause watch(Ranks& ranks, const std::function<void(bool)>& on_tick) {
    const std::chrono::duration<double> silence(node_.recipe.parallel.heartbeat_timeout);
    std::optional<SentCommand> stop;
    auto deadline = Clock::time_point::max();
    while (Clock::now() < deadline && !must_end_at_once()) {
      const std::vector<RankExit>& exits = ranks.exits();
      const bool all_exited = exits.size() == ranks.pids().size();
      const std::vector<Cause> heard = peers_that_ended();
      if (node_.rank == 0 ? all_exited && heard.size() == node_.peers.size() : all_exited || !heard.empty()) break;
      if (std::ranges::any_of(exits, &RankExit::failed) ||
          std::ranges::any_of(heard, [](const Cause& cause) { return static_cast<bool>(cause); })) {
        deadline = std::min(deadline, Clock::now() + kFailureGrace);
      } else if (const std::optional<int> rank = ranks.find_frozen(silence)) {
        return {Cause::Kind::kKilled,
                fmt::format("Rank {} is frozen: it has had no heartbeat for {:g} s.", *rank, silence.count()),
                Remedy::kRestart};
      } else if (ranks.standstill() > kTimeoutsUntilHung * silence) {
        return {
            Cause::Kind::kKilled,
            fmt::format("The GPUs hang: no rank has made progress for {:g} s. {}", kTimeoutsUntilHung * silence.count(),
                        node_.seats.total > 1 ? kGpuLinkRemedy : "See what nvidia-smi and dmesg say."),
            Remedy::kRestart};
      } else if (!exits.empty() || !heard.empty()) {
        deadline = std::min(deadline, Clock::now() + kExitGrace);
      }
      pass_on_signals(stop);
      memory_kills_.look();
      turn_away_latecomers(node_);
      if (on_tick) on_tick(signals_.any);
      std::this_thread::sleep_for(kTick);
    }
    return {};
  }

  /// As a command: it waits for ranks that are still loading and have no handler yet.
  void pass_on_signals(std::optional<SentCommand>& stop) {
    // A Ctrl-C whose save failed is forgotten once the run has been taken on.
    if (signals_.interrupts > 0 && !signals_.any && written_status(run_).state == RunState::kRunning) {
      signals_.interrupts = 0;
    }
    if (!signals_.any) return;
    try {
      if (!stop) stop.emplace(run_, Command::kStop);
      stop->done();
    } catch (const std::system_error&) {
      // The disk is full, and the ranks hold the only copy of the run's state. The next tick tries again.
      return;
    } catch (const std::runtime_error&) {
      stop.reset();
      signals_.any = false;
    }
  }

  static Cause cause_in(const Json& message, const Peer& sender) {
    if (!message.is_null()) return cause_from(message);
    return {Cause::Kind::kKilled,
            sender.greeting.name() + " was lost: its supervisor was killed, or its machine or the network is down."};
  }

  std::vector<Cause> peers_that_ended() {
    std::vector<Cause> causes;
    for (Peer& peer : node_.peers) {
      if (const std::optional<Json> message = peer.link.peek()) causes.push_back(cause_in(*message, peer));
    }
    return causes;
  }

  /// Empty if the ranks are to start again.
  std::optional<RunStatus> end_for_all(Cause cause) {
    for (const Peer& peer : node_.peers) peer.link.send(to_json(Cause()));
    const auto deadline = Clock::now() + kAnswerGrace;
    bool all_are_ready = !signals_.any;
    for (Peer& peer : node_.peers) {
      const Json message = peer.link.take(deadline);
      all_are_ready = all_are_ready && !message.is_null() && !message.value("leaves", false);
      Cause theirs = cause_in(message, peer);
      if (theirs.kind < cause.kind) cause = std::move(theirs);
    }
    if (all_are_ready && restarts_.attempt(cause)) {
      node_.seats = Seats::open(node_.seats.count, node_.seats.total, node_.seats.store.address);
      for (const Peer& peer : node_.peers) peer.link.send({{"restart_port", node_.seats.store.port}});
      return std::nullopt;
    }
    RunStatus status = conclude(cause);
    // Before the others return, since their next command may be to resume the run.
    node_.lock.reset();
    node_.door.reset();
    for (const Peer& peer : node_.peers) peer.link.send(to_json(status));
    return status;
  }

  std::optional<RunStatus> hear_the_end(Cause cause) {
    if (must_end_at_once()) {
      cause = {Cause::Kind::kKilled, fmt::format("Node {} was ended by a second Ctrl-C.", node_.rank)};
    }
    Peer& leader = node_.peers.front();
    Json report = to_json(cause);
    report["leaves"] = signals_.any.load();
    leader.link.send(report);
    const auto deadline = Clock::now() + kExitGrace + 2 * kAnswerGrace;
    const Json order_to_end = leader.link.take(deadline);
    const Json status = leader.link.take(deadline);
    if (order_to_end.is_null() || status.is_null()) {
      return RunStatus{.state = RunState::kFailed, .error = cause_in(Json(), leader).message};
    }
    if (!status.contains("restart_port")) return status_from(status);
    node_.seats.store.port = status["restart_port"];
    return std::nullopt;
  }

  /// Has the last word where rank 0 did not.
  [[nodiscard]] RunStatus conclude(const Cause& cause) const {
    if (!holds_run(run_)) throw std::runtime_error("The run folder was moved or deleted while the run was live.");
    remove_checkpoint_drafts(run_);
    std::error_code missing;
    fs::remove(run_ / run_files::kReserve, missing);
    RunStatus status = written_status(run_);
    status.pids.clear();
    status.hosts.clear();
    status.activity.clear();
    status.stopped_by_signal = status.state == RunState::kStopped && signals_.any;
    if (!is_live(status.state)) {
      if (cause && status.state != RunState::kFailed) {
        record_event(run_, "notice", status.step, {{"message", "After the run's last save: " + cause.message}});
      }
    } else if (must_end_at_once()) {
      status.state = RunState::kInterrupted;
    } else {
      status.state = RunState::kFailed;
      status.error = cause ? cause.message : "The ranks exited without finishing the run.";
      record_event(run_, "failed", status.step, {{"message", status.error}});
    }
    write_status(run_, status);
    return status;
  }

  Node node_;
  fs::path run_;
  StopSignals& signals_;
  Restarts restarts_;
  MemoryKills memory_kills_;
};

std::set<int> descriptors_of(const Node& node) {
  std::set<int> descriptors;
  if (node.lock) descriptors.insert(node.lock->descriptor());
  if (node.door) descriptors.insert(node.door->descriptor());
  if (node.seats.store_socket) descriptors.insert(node.seats.store_socket->descriptor());
  for (const Peer& peer : node.peers) descriptors.insert(peer.link.socket().descriptor());
  return descriptors;
}

}  // namespace

RunStatus supervise(Node node, const std::function<void(bool)>& on_tick) {
  // The data that was read for the checks is freed, and the ranks need the memory.
  ::malloc_trim(0);
  return Supervisor(std::move(node)).run(on_tick);
}

void supervise_detached(Node node) {
  const fs::path run = node.recipe.output;
  if (node.door) node.door->drop_callers();
  const pid_t pid = ::fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "Cannot start the supervisor");
  if (pid == 0) {
    try {
      leave_terminal(run / run_files::kLogs / "supervisor.log", descriptors_of(node));
      supervise(std::move(node), {});
    } catch (const std::exception& error) {
      std::cerr << "error: " << error.what() << "\n";
    }
    ::_exit(0);
  }
  // From here the supervisor alone holds the lock and the sockets.
  std::ignore = Node(std::move(node));
  for (RunStatus status = read_status(run); status.state == RunState::kStarting && status.pids.empty();
       status = read_status(run)) {
    std::this_thread::sleep_for(kTick);
  }
}

}  // namespace trainyard
