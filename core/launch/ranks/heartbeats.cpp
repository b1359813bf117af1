#include "launch/ranks/heartbeats.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <thread>
#include <utility>

#include "base/activity.h"
#include "base/stopwatch.h"
#include "base/system.h"

namespace trainyard {
namespace {

constexpr std::chrono::milliseconds kInterval{250};

/// Small enough for a write to the pipe to be atomic.
struct Heartbeat {
  std::int64_t pid = 0;
  std::int64_t progress = 0;
  std::int64_t gpu_sections = 0;
};

bool is_stopped(std::int64_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
  return line.find(") T ") != std::string::npos;
}

}  // namespace

void start_heartbeat() {
  const std::optional<std::string> variable = environment(kHeartbeatVariable);
  if (!variable) return;
  std::thread([descriptor = std::stoi(*variable)] {
    const Activity& activity = Activity::of_process();
    while (true) {
      const Heartbeat beat{::getpid(), activity.progress, activity.gpu_sections};
      // A full pipe only means that the supervisor is not reading at the moment.
      if (::write(descriptor, &beat, sizeof beat) < 0 && errno != EAGAIN) return;
      std::this_thread::sleep_for(kInterval);
    }
  }).detach();
}

Heartbeats::Heartbeats() {
  if (::pipe2(pipe_.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    throw std::system_error(errno, std::generic_category(), "Cannot open a pipe");
  }
}

Heartbeats::~Heartbeats() {
  for (const int end : pipe_) ::close(end);
}

std::optional<std::int64_t> Heartbeats::find_frozen(const std::vector<std::int64_t>& pids,
                                                    std::chrono::duration<double> limit) {
  // Time in which this process did not run either, as in a suspended job, does not count as silence.
  const auto now = Clock::now();
  const auto elapsed = std::min<Clock::duration>(now - std::exchange(last_poll_, now), kInterval);
  for (const std::int64_t pid : pids) {
    // A rank loads LibTorch before its first heartbeat, which can take a long time from a cold disk.
    if (RankState& state = states_[pid]; state.has_started || is_stopped(pid)) state.silence += elapsed;
  }
  const bool any_depends = std::ranges::any_of(pids, [&](std::int64_t pid) { return states_[pid].depends_on_gpu; });
  stall_time_ = any_depends ? stall_time_ + elapsed : Clock::duration();
  for (Heartbeat beat; ::read(pipe_[0], &beat, sizeof beat) == sizeof beat;) {
    if (beat.progress != states_[beat.pid].progress) stall_time_ = {};
    states_[beat.pid] = {.has_started = true, .progress = beat.progress, .depends_on_gpu = beat.gpu_sections > 0};
  }

  const auto frozen = std::ranges::find_if(pids, [&](std::int64_t pid) { return states_[pid].silence > limit; });
  return frozen == pids.end() ? std::nullopt : std::optional(*frozen);
}

}  // namespace trainyard
