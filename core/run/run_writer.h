#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "run/checkpoints.h"
#include "run/records.h"
#include "run/run_folder.h"

// The engine's side of a run folder.

namespace trainyard {

/// For a rank that is about to exit on an error: leaves the message for the supervisor, which reports the first cause.
void report_rank_failure(const std::filesystem::path& run, int rank, const std::string& message) noexcept;

/// Rank 0's, for a run that launch.h has prepared and whose lock this process shares.
class RunWriter {
 public:
  explicit RunWriter(const std::filesystem::path& run);
  RunWriter(const RunWriter&) = delete;
  RunWriter& operator=(const RunWriter&) = delete;
  ~RunWriter();

  /// The latest whole checkpoint; empty if the run never saved. Damaged ones become notice events.
  std::optional<Checkpoint> starting_point();

  void append(const MetricsRow& row);
  void record(const std::string& type, std::int64_t step, const Json& details = Json::object());
  void publish(const RunStatus& status);

  /// The oldest command that is not yet acknowledged, or kNone. Never waits.
  Command next_command();
  /// Tells the sender of that command that it has taken effect, or why it could not.
  void acknowledge(const std::string& error = {});

 private:
  struct Files;
  std::unique_ptr<Files> files_;
};

}  // namespace trainyard
