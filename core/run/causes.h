#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "base/json.h"
#include "run/journal.h"
#include "run/ranks.h"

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

/// The last line that is not empty, without its "error: ".
std::string last_line_of(const std::filesystem::path& log);

/// Why this machine's ranks failed, if any has.
Cause first_cause(const std::filesystem::path& run, Ranks& ranks);

}  // namespace trainyard
