#include "launch/ranks/failure_cause.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/error.h"
#include "base/failure_words.h"
#include "run/journal.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

std::string describe(const fs::path& run, const RankExit& exit) {
  const fs::path log = rank_log(run, exit.rank);
  if (exit.signal == SIGKILL) {
    return fmt::format("Rank {} was killed by signal 9 (SIGKILL). If nobody killed it, the machine probably ran {}.",
                       exit.rank, failure_words::kOutOfMemory);
  }
  if (exit.signal != 0) {
    const char* name = ::sigabbrev_np(exit.signal);
    return fmt::format("Rank {} was killed by signal {} (SIG{}). See {}.", exit.rank, exit.signal,
                       name == nullptr ? "RT" : name, log.string());
  }
  return fmt::format("Rank {} exited with status {}. The last line of {}: {}", exit.rank, exit.code, log.string(),
                     last_line_of(log));
}

std::int64_t count_memory_kills() {
  // Only a container has the first. The second would count its neighbours' kills too.
  std::ifstream counters("/sys/fs/cgroup/memory.events");
  if (!counters) counters.open("/proc/vmstat");
  std::int64_t count = 0;
  for (std::string name; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

}  // namespace

MemoryKills::MemoryKills() : older_(count_memory_kills()), newer_(older_) {}

void MemoryKills::look() {
  // Long enough for a large process to be gone after its kill.
  constexpr std::chrono::seconds kRecent{10};
  const auto now = std::chrono::steady_clock::now();
  if (now < newer_at_ + kRecent) return;
  older_ = std::exchange(newer_, count_memory_kills());
  newer_at_ = now;
}

bool MemoryKills::are_recent() const { return count_memory_kills() > older_; }

std::string last_line_of(const fs::path& log) {
  constexpr std::string_view kPrefix = "error: ";
  std::ifstream stream(log);
  std::string last;
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) last = line;
  }
  return last.substr(last.starts_with(kPrefix) ? kPrefix.size() : 0);
}

Json to_json(const Cause& cause) {
  return {{"kind", cause.kind}, {"message", cause.message}, {"remedy", cause.remedy}};
}

Cause cause_from(const Json& json) {
  return {json.value("kind", Cause::Kind::kKilled), json.value("message", ""), json.value("remedy", Remedy::kNone)};
}

Cause first_cause(const fs::path& run, Ranks& ranks) {
  const std::vector<RankExit>& exits = ranks.exits();
  for (const RankExit& exit : exits) {
    if (exit.signal != 0 && exit.signal != SIGABRT)
      return {Cause::Kind::kKilled, describe(run, exit), Remedy::kRestart};
  }
  const auto first = std::ranges::find_if(exits, &RankExit::failed);
  if (first == exits.end()) return {};
  const std::vector<RankFailure> reports = read_rank_failures(run);
  if (std::ranges::find(reports, first->rank, &RankFailure::rank) == reports.end()) {
    // What a rank refuses before it can report, such as a PyTorch that does not load, it would refuse again.
    const Remedy remedy = first->code == kExitBadInput ? Remedy::kNone : Remedy::kRestart;
    return {Cause::Kind::kUnreported, describe(run, *first), remedy};
  }
  const RankFailure& report = reports.front();
  return {report.is_first ? Cause::Kind::kFirstReport : Cause::Kind::kLaterReport, report.message, report.remedy};
}

}  // namespace trainyard
