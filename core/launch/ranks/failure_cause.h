#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "base/json.h"
#include "launch/ranks/ranks.h"
#include "run/journal.h"

// Finds the root cause of a failure. When one rank dies, its peers fail too, with connection errors that are only
// consequences.

namespace trainyard {

struct FailureCause {
  /// How the failure was seen, the likeliest root cause first. A failure that merely follows from another always comes
  /// with a report, or as a later abort.
  enum class Evidence : std::uint8_t { kKilled, kUnreported, kFirstReport, kLaterReport, kNone };

  Evidence evidence = Evidence::kNone;
  ErrorInfo error;
  Remedy remedy = Remedy::kNone;

  explicit operator bool() const { return evidence != Evidence::kNone; }
};

Json to_json(const FailureCause& cause);
FailureCause cause_from(const Json& json);

/// Watches the kernel's count of processes killed by the OOM killer.
class OomKillWatcher {
 public:
  OomKillWatcher();

  /// Samples the count. Call it often.
  void poll();
  /// Whether the OOM killer has killed a process in the last 10 to 20 seconds.
  [[nodiscard]] bool are_recent() const;

 private:
  std::int64_t older_;
  std::int64_t newer_;
  std::chrono::steady_clock::time_point newer_at_ = std::chrono::steady_clock::now();
};

/// Returns why this machine's ranks failed. The result is false if none has.
FailureCause find_root_cause(const std::filesystem::path& run, Ranks& ranks);

}  // namespace trainyard
