#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "run/records.h"

// The files in which a run tells of itself. Only the holder of the run's lock writes them, except that any process
// may add an event.

namespace trainyard {

/// Where the file's last whole line ends.
std::int64_t whole_lines_bytes(const File& file);

/// Appends whole lines, first cutting off the half line that a crash may have left.
class JsonLinesWriter {
 public:
  /// Several writers of one file take turns under a lock.
  enum class Writers : std::uint8_t { kOne, kSeveral };

  explicit JsonLinesWriter(const std::filesystem::path& file, Writers writers = Writers::kOne);

  /// What a failed call could not write is kept for the next.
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

/// The status as last written, true or not. One that is missing or damaged reads as kStarting.
RunStatus written_status(const std::filesystem::path& run);

/// What might let a run go on after a failure.
enum class Remedy : std::uint8_t { kNone, kRestart, kLessMemory };

struct RankFailure {
  int rank = 0;
  ErrorInfo error;
  Remedy remedy = Remedy::kNone;
  bool is_first = false;  ///< No other rank of this start had failed, on any machine.
};

/// Any rank may call it.
void write_rank_failure(const std::filesystem::path& run, const RankFailure& failure);
/// Before ranks start.
void clear_rank_failures(const std::filesystem::path& run);

/// What the ranks of the latest start reported, beginning with the first to fail.
std::vector<RankFailure> read_rank_failures(const std::filesystem::path& run);

}  // namespace trainyard
