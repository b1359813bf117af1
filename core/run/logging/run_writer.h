#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/error.h"
#include "run/checkpoints/checkpoints.h"
#include "run/control.h"
#include "run/journal.h"
#include "run/logging/sample_log.h"
#include "run/logging/tensorboard.h"
#include "run/run_folder.h"

// The engine's side of a run folder.

namespace trainyard {

/// For a rank that is about to exit on an error: leaves it for the supervisor, which reports the first cause.
void report_rank_failure(const std::filesystem::path& run, const RankFailure& failure) noexcept;

/// Rank 0's, for a run that launch.h has prepared and whose lock this process shares. A full disk makes none of its
/// calls throw: what cannot be written waits in memory.
class RunWriter {
 public:
  explicit RunWriter(std::filesystem::path run);
  RunWriter(const RunWriter&) = delete;
  RunWriter& operator=(const RunWriter&) = delete;
  ~RunWriter();

  /// As find_resume_point(), whose notices become events.
  std::optional<Checkpoint> starting_point();

  /// `samples` are those of a training row.
  void append(const MetricsRow& row, const std::vector<SampleScore>& samples);
  void record(const std::string& type, std::int64_t step, const Json& details = Json::object());
  void publish(const RunStatus& status);

  /// Writes what is waiting. Returns why a write has failed since the last call, if one has. Throws FinalError if the
  /// run folder is gone, since nobody could then steer the run.
  std::optional<std::string> catch_up();

  /// The oldest command that is not yet acknowledged, or kNone. Never waits.
  Command next_command();
  [[nodiscard]] const std::vector<std::string>& overrides() const { return inbox_.overrides(); }
  /// Tells the sender of that command that it has taken effect, or why it could not.
  void acknowledge(const std::string& error = {});

 private:
  void attempt(const std::function<void()>& write);
  void write_status_and_reply();
  void update_tensorboard();

  std::filesystem::path run_;
  JsonLinesWriter metrics_;
  JsonLinesWriter samples_;
  JsonLinesWriter events_;
  DataStamps stamps_;
  CommandInbox inbox_;
  TensorBoardMirror tensorboard_;
  std::int64_t step_ = 0;  ///< As last published.
  std::optional<RunStatus> unwritten_status_;
  std::optional<std::string> unwritten_reply_;
  bool has_reserve_ = false;
  bool wants_reserve_ = true;
  std::optional<std::string> trouble_;
};

}  // namespace trainyard
