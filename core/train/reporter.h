#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job/job.h"
#include "parallel/mesh.h"
#include "run/changes.h"
#include "run/logging/run_writer.h"

namespace trainyard {

struct StartingPoint {
  std::optional<Checkpoint> checkpoint;
  ChangeList changes;
  InputFingerprints inputs;  ///< As the launch checked them.
  bool paused = false;       ///< It was, when its ranks had to be restarted.
};

/// The run folder as all ranks see it. Rank 0 alone writes and reads, and tells the others what they must know; so
/// every rank must make the same calls.
class Reporter {
 public:
  /// `job` and `mesh` must outlive it.
  Reporter(const Job& job, const Mesh& mesh);

  StartingPoint starting_point();

  void append(const MetricsRow& row, const std::vector<SampleScore>& samples = {});
  void record(const std::string& type, const Json& details = Json::object()) { record_at(status_.step, type, details); }
  void record_at(std::int64_t step, const std::string& type, const Json& details);

  /// Returns why they could not be stored, if so.
  std::optional<std::string> store(const ChangeList& changes, const Recipe& latest);

  /// Sets what the next status and events say.
  void move_to(const Position& position, std::int64_t last_step);
  void note(const TimeUse& time) { status_.time = time; }
  void note_divergence(const std::string& divergence) { status_.divergence = divergence; }
  void publish(RunState state, const std::string& activity = {});
  /// Paused, with the reason as the status's error for as long as that lasts.
  void publish_hold(const std::string& reason);

  struct Order {
    Command command = Command::kNone;
    std::vector<std::string> overrides;  ///< Of kSet.
    bool by_signal = false;
    std::optional<std::string> trouble;  ///< As RunWriter::catch_up() gives it.
  };

  /// The waiting command, or a stop if any rank was `interrupted`.
  Order next_order(bool interrupted);
  void acknowledge(const std::string& error = {});

 private:
  const Job& job_;
  const Mesh& mesh_;
  std::optional<RunWriter> writer_;
  RunStatus status_;
  bool owes_acknowledgement_ = false;
};

}  // namespace trainyard
