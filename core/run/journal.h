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
  std::int64_t pid = 0;
  double time = 0;
  std::string message;
};

void write_rank_failure(const std::filesystem::path& run, const RankFailure& failure);

/// What those processes reported, the earliest first.
std::vector<RankFailure> read_rank_failures(const std::filesystem::path& run, const std::vector<std::int64_t>& pids);

}  // namespace trainyard
