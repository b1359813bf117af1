#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "base/json.h"
#include "launch/ranks/ranks.h"
#include "run/journal.h"

// When one rank dies, its peers fail with connection errors. This tells the cause from its consequences.

namespace trainyard {

struct Cause {
  /// The likeliest to be the cause comes first: a consequence always comes with a report, or as a later abort.
  enum class Kind : std::uint8_t { kKilled, kUnreported, kFirstReport, kLaterReport, kNone };

  Kind kind = Kind::kNone;
  std::string message;
  Remedy remedy = Remedy::kNone;

  explicit operator bool() const { return kind != Kind::kNone; }
};

Json to_json(const Cause& cause);
Cause cause_from(const Json& json);

/// Follows the kernel's count of the processes that it has killed for want of memory.
class MemoryKills {
 public:
  MemoryKills();

  /// Call it often.
  void look();
  /// Whether there has been one in the last seconds.
  [[nodiscard]] bool are_recent() const;

 private:
  std::int64_t older_;
  std::int64_t newer_;
  std::chrono::steady_clock::time_point newer_at_ = std::chrono::steady_clock::now();
};

/// The last line that is not empty, without its "error: ".
std::string last_line_of(const std::filesystem::path& log);

/// Why this machine's ranks failed, if any has.
Cause first_cause(const std::filesystem::path& run, Ranks& ranks);

}  // namespace trainyard
