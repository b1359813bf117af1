#pragma once

#include <deque>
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
#include "run/logging/group_log.h"
#include "run/logging/reference_log.h"
#include "run/logging/sample_log.h"
#include "run/logging/tensorboard.h"
#include "run/run_folder.h"

// The engine's side of a run folder.

namespace trainyard {

/// For a rank that is about to exit on an error: stores the error for the supervisor, which reports the first cause.
void report_rank_failure(const std::filesystem::path& run, const RankFailure& failure) noexcept;

/// Rank 0's writer, for a run that the launcher has prepared and whose lock this process shares. No call throws on a
/// full disk: what cannot be written waits in memory.
class RunWriter {
 public:
  explicit RunWriter(std::filesystem::path run);
  RunWriter(const RunWriter&) = delete;
  RunWriter& operator=(const RunWriter&) = delete;
  ~RunWriter();

  /// Calls find_resume_point(), and records its notices as events.
  std::optional<Checkpoint> starting_point();

  /// `samples` is ignored for a validation row.
  void append(const MetricsRow& row, const std::vector<SampleScore>& samples);
  /// Call it before the step's append().
  void append_groups(std::int64_t step, const std::vector<CompletionGroup>& groups);
  /// They are on disk before any later checkpoint.
  void append_reference(const ReferenceValues& values);
  void record(const std::string& type, std::int64_t step, const Json& details = Json::object());
  void publish(const RunStatus& status);

  /// Retries the pending writes. Returns the first write error since the last call, if any. Throws FinalError if the
  /// run folder is gone, because no command could then reach the run.
  std::optional<ErrorInfo> flush();

  /// The oldest command that is not yet acknowledged, or kNone. Never waits.
  Command next_command();
  [[nodiscard]] const std::vector<std::string>& overrides() const { return inbox_.overrides(); }
  /// Tells the sender of that command that it has taken effect, or why it could not.
  void acknowledge(const std::string& error = {});

 private:
  /// A log that only some tasks have. Its file is created with the first line, which waits if even that fails.
  class OptionalLog {
   public:
    explicit OptionalLog(std::filesystem::path file) : file_(std::move(file)) {}

    void append(Json line);
    void flush();

   private:
    std::filesystem::path file_;
    std::optional<JsonLinesWriter> writer_;
    std::deque<Json> waiting_;
  };

  void try_write(const std::function<void()>& write);
  void write_status_and_reply();
  void update_tensorboard();

  std::filesystem::path run_;
  JsonLinesWriter metrics_;
  JsonLinesWriter samples_;
  JsonLinesWriter events_;
  OptionalLog groups_;
  OptionalLog reference_;
  std::optional<std::vector<std::string>> score_names_;  ///< Read with the first groups.
  DataStamps stamps_;
  CommandInbox inbox_;
  TensorBoardMirror tensorboard_;
  std::int64_t step_ = 0;  ///< The step of the last status.
  std::optional<RunStatus> unwritten_status_;
  std::optional<std::string> unwritten_reply_;
  bool has_reserve_ = false;
  bool wants_reserve_ = true;
  std::optional<ErrorInfo> write_error_;
};

}  // namespace trainyard
