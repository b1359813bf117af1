#pragma once

#include <optional>
#include <string>

#include "parallel/mesh.h"
#include "plan/job.h"
#include "run/run_writer.h"

namespace trainyard {

/// The run folder as all ranks see it. Rank 0 alone writes and reads, and tells the others what they must know; so
/// every rank must make the same calls.
class Reporter {
 public:
  /// `job` and `mesh` must outlive it.
  Reporter(const Job& job, const Mesh& mesh);

  std::optional<Checkpoint> starting_point();

  void append(const MetricsRow& row);
  void record(const std::string& type, const Json& details = Json::object());

  /// Sets what the next status and events say.
  void move_to(const Position& position, std::int64_t last_step);
  void publish(RunState state, const std::string& activity = {});

  struct Order {
    Command command = Command::kNone;
    bool by_signal = false;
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
