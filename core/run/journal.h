#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "run/records.h"

// The files in which a run tells of itself. Only the holder of the run's lock writes them.

namespace trainyard {

/// Appends whole lines, first cutting off the half line that a crash may have left.
class JsonLinesWriter {
 public:
  explicit JsonLinesWriter(const std::filesystem::path& file);

  void append(const Json& value) { file_.write(json_line(value) + "\n"); }
  void sync() { file_.sync(); }

 private:
  File file_;
};

/// Seconds since 1970.
double seconds_now();

void record_event(const std::filesystem::path& run, const std::string& type, std::int64_t step,
                  const Json& details = Json::object());

void write_status(const std::filesystem::path& run, const RunStatus& status);

/// The status as last written, true or not. One that is missing or damaged reads as kStarting.
RunStatus written_status(const std::filesystem::path& run);

struct RankFailure {
  int rank = 0;
  std::string message;
  bool is_first = false;  ///< No other rank of this start had failed, on any machine.
};

/// Any rank may call it.
void write_rank_failure(const std::filesystem::path& run, int rank, const std::string& message);

/// What the ranks of the latest start reported, beginning with the first to fail.
std::vector<RankFailure> read_rank_failures(const std::filesystem::path& run);

}  // namespace trainyard
