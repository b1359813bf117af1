#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/job.h"
#include "parallel/mesh.h"
#include "run/changes.h"
#include "run/logging/run_writer.h"

namespace trainyard {

/// The state that a run starts or resumes from.
struct StartingPoint {
  std::optional<Checkpoint> checkpoint;
  ChangeList changes;
  InputFingerprints inputs;  ///< The fingerprints that the launcher checked.
  bool paused = false;       ///< The run was paused when its ranks had to be restarted.
};

/// The run folder as all ranks see it. Only rank 0 reads and writes the files, and it broadcasts what the other ranks
/// need, so every rank must make the same calls.
class Reporter {
 public:
  /// `job` and `mesh` must outlive it.
  Reporter(const Job& job, const Mesh& mesh);

  StartingPoint starting_point();

  void append(const MetricsRow& row, const std::vector<SampleScore>& samples = {});
  void append_groups(std::int64_t step, const std::vector<CompletionGroup>& groups);
  void append_reference(const ReferenceValues& values);
  void record(const std::string& type, const Json& details = Json::object()) { record_at(status_.step, type, details); }
  void record_at(std::int64_t step, const std::string& type, const Json& details);

  /// Writes the live changes and the resulting recipe. Returns the error if that fails.
  std::optional<ErrorInfo> store(const ChangeList& changes, const Recipe& latest);

  // These setters take effect at the next publish().
  void set_position(const Position& position, std::int64_t last_step);
  void set_time_use(const TimeUse& time) { status_.time = time; }
  void set_divergence(const std::string& divergence) { status_.divergence = divergence; }

  /// Writes status.json.
  void publish(RunState state, const std::string& activity = {});
  /// Publishes a pause that the run chose itself. The status shows `reason` until the run continues.
  void publish_pause(const ErrorInfo& reason);

  struct Request {
    Command command = Command::kNone;
    std::vector<std::string> overrides;  ///< For Command::kSet.
    bool by_signal = false;
    std::optional<ErrorInfo> write_failure;  ///< From RunWriter::flush().
  };

  /// Returns the waiting command, or a stop if any rank was `interrupted`.
  Request next_request(bool interrupted);
  /// Tells the sender of the last command that it has taken effect, or why it failed.
  void acknowledge(const std::string& error = {});

 private:
  const Job& job_;
  const Mesh& mesh_;
  std::optional<RunWriter> writer_;
  RunStatus status_;
  bool owes_acknowledgement_ = false;
};

}  // namespace trainyard
