#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "run/records.h"

// Writes a run's status, events and rank failure reports. Only the holder of the run's lock writes these files, except
// that any process may append an event.

namespace trainyard {

/// The offset just after the file's last newline.
std::int64_t complete_lines_bytes(const File& file);

/// Appends JSON lines to a file, after truncating the partial line that a crash may have left.
class JsonLinesWriter {
 public:
  /// With kSeveral, each write holds a file lock.
  enum class Writers : std::uint8_t { kOne, kSeveral };

  explicit JsonLinesWriter(const std::filesystem::path& file, Writers writers = Writers::kOne);

  /// If the write fails, the line is kept and written by the next call.
  void append(const Json& value);
  void flush();
  void sync() { file_.sync(); }

 private:
  File file_;
  Writers writers_;
  std::string unwritten_;
};

JsonLinesWriter event_writer(const std::filesystem::path& run);

/// Seconds since 1970.
double seconds_now();

void record_event(const std::filesystem::path& run, const std::string& type, std::int64_t step,
                  const Json& details = Json::object());

void write_status(const std::filesystem::path& run, const RunStatus& status);

/// Returns the status as last written, which may be stale (see read_status). A missing or corrupt file reads as
/// kStarting.
RunStatus written_status(const std::filesystem::path& run);

/// What the supervisor could do to continue a run after a failure.
enum class Remedy : std::uint8_t { kNone, kRestart, kLessMemory };

/// The report that a rank writes before it exits with an error.
struct RankFailure {
  int rank = 0;
  ErrorInfo error;
  Remedy remedy = Remedy::kNone;
  bool is_first = false;  ///< No other rank, on any machine, had failed since the ranks were started.
};

/// Any rank may call it.
void write_rank_failure(const std::filesystem::path& run, const RankFailure& failure);
/// Call this before starting the ranks.
void clear_rank_failures(const std::filesystem::path& run);

/// Returns the reports written since the ranks were last started, with the first failure first.
std::vector<RankFailure> read_rank_failures(const std::filesystem::path& run);

}  // namespace trainyard
