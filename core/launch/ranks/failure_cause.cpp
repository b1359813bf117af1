#include "launch/ranks/failure_cause.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <utility>

#include "base/error.h"
#include "base/messages.h"
#include "run/journal.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// The log's last non-empty line, without the "error: " that the supervisor will print itself.
std::string last_line_of(const fs::path& log) {
  constexpr std::string_view kPrefix = "error: ";
  std::ifstream stream(log);
  std::string last;
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) last = line;
  }
  return last.substr(last.starts_with(kPrefix) ? kPrefix.size() : 0);
}

/// The error for a rank that ended without writing a failure report.
ErrorInfo describe_exit(const fs::path& run, const RankExit& exit) {
  const fs::path log = rank_log(run, exit.rank);
  if (exit.signal == SIGKILL) {
    return {
        ErrorKind::kOutOfMemory,
        fmt::format(
            "Rank {} was killed by signal 9 (SIGKILL). If nobody killed it, the machine probably ran out of memory.",
            exit.rank)};
  }
  if (exit.signal != 0) {
    const char* name = ::sigabbrev_np(exit.signal);
    return {.message = fmt::format("Rank {} was killed by signal {} (SIG{}). See {}.", exit.rank, exit.signal,
                                   name == nullptr ? "RT" : name, log.string())};
  }
  return {.message = fmt::format("Rank {} exited with status {}. The last line of {}: {}", exit.rank, exit.code,
                                 log.string(), last_line_of(log))};
}

std::int64_t count_oom_kills() {
  // Only a container has the first file. There, the second would also count kills in other containers.
  std::ifstream counters("/sys/fs/cgroup/memory.events");
  if (!counters) counters.open("/proc/vmstat");
  std::int64_t count = 0;
  for (std::string name; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

}  // namespace

OomKillWatcher::OomKillWatcher() : older_(count_oom_kills()), newer_(older_) {}

void OomKillWatcher::poll() {
  // Long enough for a large process to exit after it is killed.
  constexpr std::chrono::seconds kRecent{10};
  const auto now = std::chrono::steady_clock::now();
  if (now < newer_at_ + kRecent) return;
  older_ = std::exchange(newer_, count_oom_kills());
  newer_at_ = now;
}

bool OomKillWatcher::are_recent() const { return count_oom_kills() > older_; }

Json to_json(const FailureCause& cause) {
  Json json = to_json(cause.error);
  json.update({{"kind", cause.evidence}, {"remedy", cause.remedy}});
  return json;
}

FailureCause cause_from(const Json& json) {
  return {json.value("kind", FailureCause::Evidence::kKilled), error_from(json), json.value("remedy", Remedy::kNone)};
}

FailureCause find_root_cause(const fs::path& run, Ranks& ranks) {
  const std::vector<RankExit>& exits = ranks.exits();
  for (const RankExit& exit : exits) {
    if (exit.signal != 0 && exit.signal != SIGABRT) {
      return {FailureCause::Evidence::kKilled, describe_exit(run, exit), Remedy::kRestart};
    }
  }
  const auto first = std::ranges::find_if(exits, &RankExit::failed);
  if (first == exits.end()) return {};
  const std::vector<RankFailure> reports = read_rank_failures(run);
  if (std::ranges::find(reports, first->rank, &RankFailure::rank) == reports.end()) {
    // Bad input that a rank rejects before it can report, such as a PyTorch that does not load, would fail again.
    const Remedy remedy = first->code == kExitBadInput ? Remedy::kNone : Remedy::kRestart;
    return {FailureCause::Evidence::kUnreported, describe_exit(run, *first), remedy};
  }
  const RankFailure& report = reports.front();
  return {report.is_first ? FailureCause::Evidence::kFirstReport : FailureCause::Evidence::kLaterReport, report.error,
          report.remedy};
}

}  // namespace trainyard
