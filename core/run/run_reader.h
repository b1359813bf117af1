#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "run/records.h"
#include "run/run_folder.h"
#include "run/tails.h"

// Reads a run's status, metrics and events, whether it is live or has ended. Nothing here writes to the run or blocks
// it.

namespace trainyard {

/// Returns the run's actual status. A run whose processes died without writing a final status is kInterrupted. A run is
/// live until its processes have exited, so in any other state it can be resumed at once. Throws InputError if `run` is
/// not a run folder.
RunStatus read_status(const std::filesystem::path& run);

/// Calls `use` with the step and text of each complete line of metrics.jsonl or samples.jsonl. Parses only the step.
void for_each_step_line(const std::filesystem::path& file,
                        const std::function<void(std::int64_t, const std::string&)>& use);

std::vector<Event> read_events(const std::filesystem::path& run);

/// Accumulates a run's metrics and events as they are written. Not thread-safe.
class RunReader {
 public:
  /// The effect of a poll(). To update a copy of train(), keep its first `train_kept` rows and append the rest. The
  /// other counts work the same way.
  struct Change {
    bool any = false;
    std::size_t train_kept = 0;
    std::size_t validation_kept = 0;
    std::size_t events_kept = 0;
  };

  /// Reads nothing yet. The folder need not exist yet.
  explicit RunReader(const std::filesystem::path& run);

  /// Call this before the first poll() to read only the metrics written from now on.
  void skip_past_metrics() { metrics_tail_.skip_to_end(); }

  /// Reads what was appended since the last call.
  Change poll();

  /// Sorted by step, with one row per step. If the run repeated steps after a crash, the newer rows replace the older
  /// ones.
  [[nodiscard]] const std::vector<MetricsRow>& train() const { return train_; }
  [[nodiscard]] const std::vector<MetricsRow>& validation() const { return validation_; }
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

 private:
  void add(const MetricsRow& row, Change& change);

  MetricsTail metrics_tail_;
  JsonLinesTail events_tail_;
  std::vector<MetricsRow> train_;
  std::vector<MetricsRow> validation_;
  std::vector<Event> events_;
};

}  // namespace trainyard
